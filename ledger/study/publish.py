"""Publishing: a copy of a ledger that can be handed on, though its evidence cannot.

A withheld blob's hash stays, so someone who has the same documents can tell which were shown. A quotation is not found
in a paraphrase, an address or a compressed file, nor are a series' values in another form than DATE,VALUE.
"""

import zlib
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unverified
from ledger.kernel.log import merkle
from ledger.kernel.log.integrity import CheckedLog, CommitsFingerprint
from ledger.kernel.log.reader import WITHHELD, Store
from ledger.kernel.replay import Replay, describe_withheld
from ledger.kernel.state import State
from ledger.kernel.text import count, some
from ledger.results import Notes, Result
from ledger.settings.publishing import PublishSettings
from ledger.store import index
from ledger.store.inserter import BackgroundInserter
from ledger.store.output import origin_of_published_copy, output_file, refuse_private_output
from ledger.store.tables import filling_published_copy
from ledger.store.workspace import Workspace
from ledger.study.publish_scan import EventsToScan, Exposure, LeakInEvent, scan_for_leaks
from ledger.study.quotations import AT_LENGTH, SHORTEST
from ledger.study.replay import require_every_blob, sound_replay

_STAYS_PUBLIC = (
    "All else stays public: questions and their columns, revealed outcomes, predictions, other rationales, queries, "
    "document ids, and the operator's own agents' bundles, prompts and config."
)
_MOST_NAMED = 10
_EVENTS_AT_ONCE = 4000


def publish(workspace: Workspace, settings: PublishSettings) -> Result:
    output = Path(settings.output)
    refuse_private_output(output, is_copy=True)  # before the replay and the scan, which are slow
    contents = _Contents()
    with sound_replay(workspace, observer=contents.observe) as source:
        require_every_blob(source, "Publishing")
        exposure = scan_for_leaks(workspace, source, contents.to_scan, keep_entries=settings.keep_entries)

        def is_an_earlier_copy(path: Path) -> bool:
            return origin_of_published_copy(path) == source.head.origin

        if exposure.leaks and not settings.force:
            raise _would_leak(exposure.leaks, output, replaces=output.exists() and not is_an_earlier_copy(output))
        copy = replace(source.log, withheld=contents.withheld(exposure))
        with output_file(output, is_an_earlier_copy, force=settings.force, is_copy=True) as draft:
            _write_copy(workspace, source, contents, copy.withheld, draft)

    by_field = Counter(copy.withheld.values())
    counts = {what.replace(" ", "_"): by_field[field] for field, what in ev.WITHHOLDABLE.items()}
    counts |= {
        "withheld": len(copy.withheld),
        "withheld_rationales": counts["rationales"],
        "rationales": exposure.rationales,
        "quoting_rationales": len(exposure.quoting_rationales),
    }
    cases = {
        "quoting_rationales": list(dict.fromkeys(exposure.quoting_rationales.values())),
        "quoting_elsewhere": list(exposure.quoting_elsewhere),
    }
    details = {"output": str(output), **source.head.to_dict(), "quoting_runs": list(exposure.quoting_runs)}
    return Result(counts, cases, details, _notes(copy, exposure).texts())


class _Contents:
    """Observes the replay, so that its events need not be decoded again to be sorted by case or copied."""

    def __init__(self) -> None:
        self.to_scan = EventsToScan()
        self.lookup_columns: list[int | None] = []  # of all the events in a row. No signature covers the stored ones
        self.blobs: dict[str, str] = {}  # each that an event names, with the last field that does
        self.needed_blobs: set[str] = set()  # those that may not be withheld, whatever else names them too

    def observe(self, store: Store, state: State, events: Sequence[ev.Event]) -> None:
        self.to_scan.add(events)
        for event in events:
            data = event["data"]
            self.lookup_columns += index.columns(state, data)
            for field in data.TYPE.blobs:
                if name := getattr(data, field):
                    self.blobs[name] = field
                    if field not in ev.WITHHOLDABLE:
                        self.needed_blobs.add(name)

    def withheld(self, exposure: Exposure) -> dict[str, str]:
        public = self.needed_blobs | exposure.public_blobs
        return {name: field for name, field in self.blobs.items() if name not in public}


def _write_copy(
    workspace: Workspace, source: Replay, contents: _Contents, withheld: Container[str], draft: Path
) -> None:
    """Copy the events that were verified, though a writer may have added more since.

    The copy is built row by row, so that no free page of the original comes with it. Each row is read a second time
    for that, and so is held against what was verified. A blob that no event names is left out: it can be the texts of
    a search that was too large to record.
    """
    with filling_published_copy(draft) as copy:
        with closing(BackgroundInserter(copy, "events")) as events:
            for first in range(0, source.head.size, _EVENTS_AT_ONCE):
                seqs = range(first, min(first + _EVENTS_AT_ONCE, source.head.size))
                events.insert(_event_columns(source, contents, seqs))
                workspace.report("Copying", seqs.stop, source.head.size)
            events.wait()
        copy.executemany("INSERT INTO commits VALUES (?, ?, ?, ?)", _commits(source))
        blob = source.store.blob
        rows = ((name, WITHHELD if name in withheld else zlib.compress(blob(name))) for name in contents.blobs)
        copy.executemany("INSERT INTO blobs VALUES (?, ?)", rows)


def _event_columns(source: Replay, contents: _Contents, seqs: range) -> dict[str, Sequence[Any]]:
    leaves = source.log.leaves[seqs.start * merkle.HASH_SIZE : seqs.stop * merkle.HASH_SIZE]
    columns: dict[str, Sequence[Any]] = {
        "seq": seqs,
        "entry": list(map(bytes.decode, source.entries_at(seqs))),
        "hash": leaves.hex(" ", merkle.HASH_SIZE).split(),
    }
    width = len(index.COLUMNS)
    for at, name in enumerate(index.COLUMNS):
        columns[name] = contents.lookup_columns[seqs.start * width + at : seqs.stop * width : width]
    return columns


def _commits(source: Replay) -> Iterator[tuple[int, str, bytes, bytes]]:
    fingerprint = CommitsFingerprint()
    for commit in source.store.commits(source.head.size, 1):
        fingerprint.add(commit)
        yield commit.size, commit.signer.decode(errors="replace"), commit.signature, commit.frontier
    if fingerprint.digest() != source.log.commits_fingerprint:
        raise Unverified(Code.DAMAGED_FILE, f"the commits of {source.store.path} changed after they were verified.")


def _would_leak(leaks: list[LeakInEvent], output: Path, *, replaces: bool) -> RuleBroken:
    advice = "If each may be public, as a key may once it is revoked, pass --force"
    if replaces:
        advice += f", with another path than {output}, which that would replace"
    look = f"No copy can withhold an event. `ledger log --json --start {leaks[0].seq}` prints them."
    return RuleBroken(Code.WOULD_LEAK, f"{_leaks_in_words(leaks)} {look} {advice}.")


def _leaks_in_words(leaks: list[LeakInEvent]) -> str:
    named = "; ".join(f"event {leak.seq} ({leak.type}) holds {leak.what}" for leak in leaks[:_MOST_NAMED])
    return f"{named}; and {len(leaks) - _MOST_NAMED:,} more." if len(leaks) > _MOST_NAMED else f"{named}."


def _notes(copy: CheckedLog, exposure: Exposure) -> Notes:
    notes = Notes()
    if copy.withheld:
        notes.info(f"It withholds {describe_withheld(copy)}. To check it, pass `--attestation` or `--allow withheld`.")
    else:
        notes.info(
            "Nothing is withheld, since the ledger has no evidence texts, transcripts, memories or failures' messages."
        )
    if "entry" in copy.withheld.values():
        notes.info("The entries' code is withheld. If their authors agree, --keep-entries makes it public.")
    notes.info(_STAYS_PUBLIC)
    if exposure.rationales:
        notes.info(
            f"{len(exposure.quoting_rationales):,} of {count(exposure.rationales, 'rationale')} quote the evidence "
            f"({AT_LENGTH} words in a row, or all of a title or text with {SHORTEST} or more)."
        )
    if exposure.leaks:
        notes.warn(f"the copy is public as it stands: {_leaks_in_words(exposure.leaks)}")
    if cases := exposure.quoting_in_events:
        notes.warn(f"rationales from before format 3 cannot be withheld, and quote the evidence, for {some(cases)}.")
    if cases := exposure.quoting_elsewhere:
        notes.warn(
            f"a question, a query or another field of an event quotes the evidence, "
            f"for {count(len(cases), 'case')}: {some(cases)}."
        )
    return notes
