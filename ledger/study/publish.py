"""Publishing: a copy of a ledger that can be handed on, though its evidence cannot.

A withheld blob's hash stays, so someone who has the same documents can tell which were shown. A quotation is not found
in a paraphrase, an address or a compressed file, nor are a series' values in another form than DATE,VALUE.
"""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_event
from ledger.kernel.errors import RuleBroken, Unavailable
from ledger.kernel.log.integrity import CheckedLog, check
from ledger.kernel.log.reader import WITHHELD, Store
from ledger.kernel.replay import REFERENCES, Replay, describe_withheld
from ledger.kernel.text import count, some
from ledger.results import Notes, Result
from ledger.settings.publishing import PublishSettings
from ledger.store import index
from ledger.store.output import origin_of_published_copy, output_file, refuse_private_output
from ledger.store.tables import filling_published_copy
from ledger.store.workspace import Workspace
from ledger.study.publish_scan import AT_LENGTH, SHORTEST, Exposure, LeakInEvent, scan_for_leaks
from ledger.study.replay import require_every_blob, sound_replay

_STAYS_PUBLIC = (
    "All else stays public: questions and their columns, revealed outcomes, predictions, other rationales, queries, "
    "document ids, and the operator's own agents' bundles, prompts and config."
)
_MOST_NAMED = 10


def publish(workspace: Workspace, settings: PublishSettings) -> Result:
    output = Path(settings.output)
    refuse_private_output(output, is_copy=True)  # before the replay and the scan, which are slow
    with sound_replay(workspace) as source:
        require_every_blob(source, "Publishing")
        exposure = scan_for_leaks(workspace, source, keep_entries=settings.keep_entries)

        def is_an_earlier_copy(path: Path) -> bool:
            return origin_of_published_copy(path) == source.head.origin

        if exposure.leaks and not settings.force:
            raise _would_leak(exposure.leaks, output, replaces=output.exists() and not is_an_earlier_copy(output))
        with output_file(output, is_an_earlier_copy, force=settings.force, is_copy=True) as draft:
            _write_copy(workspace, source, draft, exposure.public_blobs)
            copy = _checked(draft, source)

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


def _write_copy(workspace: Workspace, source: Replay, draft: Path, public_blobs: set[str]) -> None:
    """Copy the events that were verified, though a writer may have added more since.

    The copy is built row by row, so that no free page of the original comes with it. Rationales go by their hashes.
    """
    with filling_published_copy(draft) as copy:
        is_public = _copy_events(workspace, source, copy, public_blobs)
        commits = source.store.commits(source.head.size, 1)
        rows = ((commit.size, commit.signer.decode(), commit.signature, commit.frontier) for commit in commits)
        copy.executemany("INSERT INTO commits VALUES (?, ?, ?, ?)", rows)
        copy.executemany("INSERT INTO blobs VALUES (?, ?)", _blobs(source, is_public))


def _copy_events(
    workspace: Workspace, source: Replay, copy: sqlite3.Connection, public_blobs: set[str]
) -> dict[str, bool]:
    """Return the blobs that they name, and whether each stays public."""
    is_public: dict[str, bool] = {}
    for chunk in source.store.events(source.head.size - 1, 0):
        rows = []
        for seq, entry, stored_hash in chunk:
            data = decode_event(entry)["data"]
            rows.append((seq, entry.decode(), stored_hash.decode(), *index.columns(source.state, data)))
            for field in data.TYPE.blobs:
                if name := getattr(data, field):
                    is_public[name] = is_public.get(name) or field not in ev.WITHHOLDABLE or name in public_blobs
        copy.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        workspace.report("Copying", seq + 1, source.head.size)
    return is_public


def _blobs(source: Replay, is_public: dict[str, bool]) -> Iterator[tuple[str, bytes]]:
    """One that no event names is left out. It can be the texts of a search that was too large to record."""
    for name, stays in is_public.items():
        yield name, zlib.compress(source.store.blob(name)) if stays else WITHHELD


def _would_leak(leaks: list[LeakInEvent], output: Path, *, replaces: bool) -> RuleBroken:
    advice = "If each may be public, as a key may once it is revoked, pass --force"
    if replaces:
        advice += f", with another path than {output}, which that would replace"
    look = f"No copy can withhold an event. `ledger log --json --start {leaks[0].seq}` prints them."
    return RuleBroken(Code.WOULD_LEAK, f"{_leaks_in_words(leaks)} {look} {advice}.")


def _leaks_in_words(leaks: list[LeakInEvent]) -> str:
    named = "; ".join(f"event {leak.seq} ({leak.type}) holds {leak.what}" for leak in leaks[:_MOST_NAMED])
    return f"{named}; and {len(leaks) - _MOST_NAMED:,} more." if len(leaks) > _MOST_NAMED else f"{named}."


def _checked(draft: Path, source: Replay) -> CheckedLog:
    """The rows were read a second time to be copied, so the copy is held against what was verified."""
    with Store(draft) as store:
        log = check(store, store.snapshot(), REFERENCES, CheckedLog())
    if log.findings or log.root != source.head.root:
        raise Unavailable(Code.BUSY, f"{source.store.path} was replaced while it was being copied. Repeat the command.")
    return log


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
