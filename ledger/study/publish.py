"""Telling whether a text quotes the evidence, which a published copy withholds.

What a published copy would give away: secrets, and quotations from the evidence that it withholds.

Writing a published copy. It is built row by row, so that no free page of the original comes with it.

A copy of a ledger that can be handed on, though its evidence cannot.
"""

import re
import sqlite3
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ledger.checks.caveats.bundles import texts_of
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_event
from ledger.kernel.errors import RuleBroken, Unavailable, Unverified
from ledger.kernel.log.check import CheckedLog, check
from ledger.kernel.log.reader import WITHHELD, Store
from ledger.kernel.replay import REFERENCES, Replay, what_is_withheld
from ledger.kernel.text import count, some
from ledger.results import Notes, Result
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.store import lookup
from ledger.store.documents import documents
from ledger.store.output import origin_of_a_published_copy, output_file, refuse_a_private_output
from ledger.store.tables import filling_a_published_copy
from ledger.store.texts import rationale_of
from ledger.store.workspace import Workspace
from ledger.study.verify import require_every_blob, sound_replay

AT_LENGTH = 12  # words in a row
SHORTEST = 5  # words of a title or a text that is quoted whole
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each character is a word
_ESCAPE = re.compile(r"\\+(?:u(?P<code>[0-9a-fA-F]{4})|xa0|[nrt])")  # as JSON and Python's repr write them
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_AT_ONCE = 1 << 20  # passages


class LongQuotes:
    """Holds numbered texts against all the evidence. Either may have millions of words, so only one is kept."""

    def __init__(self) -> None:
        self._passages = array("q")
        self._owners = array("i")

    def add(self, number: int, text: str) -> None:
        passages = list(_passages(_words(text), AT_LENGTH))
        self._passages.extend(passages)
        self._owners.extend(repeat(number, len(passages)))

    def quoting(self, evidence: Iterable[str], public: Iterable[str]) -> set[int]:
        """The numbers of those that share a passage with the evidence, which no `public` text has anyway."""
        if not self._passages:
            return set()
        distinct, places = np.unique(np.frombuffer(self._passages, np.int64), return_inverse=True)
        is_quoted = _occurs(distinct, evidence)
        if is_quoted.any():
            is_quoted &= ~_occurs(distinct, public)
        return set(np.frombuffer(self._owners, np.intc)[is_quoted[places]].tolist())


def _occurs(distinct: np.ndarray, texts: Iterable[str]) -> np.ndarray:
    """For each of some sorted passages, whether any of the texts has it."""
    occurs = np.zeros(len(distinct), bool)
    for batch in _batches(texts):
        places = np.searchsorted(distinct, batch).clip(max=len(distinct) - 1)
        occurs[places[distinct[places] == batch]] = True
    return occurs


def _batches(texts: Iterable[str]) -> Iterator[np.ndarray]:
    batch = array("q")
    for text in texts:
        batch.extend(_passages(_words(text), AT_LENGTH))
        if len(batch) >= _AT_ONCE:
            yield np.array(batch, np.int64)
            batch = array("q")
    yield np.array(batch, np.int64)


class CaseEvidence:
    """One case's titles and texts. Here a short one counts too, if it is quoted whole."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._passages: dict[int, set[int]] = defaultdict(set)  # by their length in words
        for text in set(texts):
            words = _words(text)
            if len(words) >= SHORTEST:
                length = min(len(words), AT_LENGTH)
                self._passages[length].update(_passages(words, length))

    def is_quoted_in(self, text: str) -> bool:
        words = _words(text) if self._passages else []
        if len(words) < SHORTEST:  # most fields of an event
            return False
        return any(not passages.isdisjoint(_passages(words, length)) for length, passages in self._passages.items())

    def leave_out(self, public: str) -> None:
        words = _words(public) if self._passages else []
        for length, passages in self._passages.items():
            passages.difference_update(_passages(words, length))


def _words(text: str) -> list[str]:
    """Without their case, punctuation or escapes."""
    return _WORD.findall(_ESCAPE.sub(_unescaped, text).casefold())


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape["code"], 16)) if escape["code"] else " "


def _passages(words: list[str], length: int) -> Iterator[int]:
    """The hash of each so many words in a row."""
    return map(hash, zip(*(words[start:] for start in range(length)), strict=False))


# These hold no words but ours, and their keys and ciphertexts look like secrets.
_WITHOUT_WORDS = (ev.Created, ev.Upgraded, ev.Revoked, ev.Sealed, ev.Scored)
_NOT_WORDS = {"key", "salt", "root", "corpus", "texts", "reply", "transcript", "batch", "receipt", "stored"}
# Where an agent or a server has its say in the event itself. The first three are from before format 3.
_OF_AN_AGENT = ("rationale", "message", "problem", "unseen", "value", "model")
_QUOTATION = "a long quotation from the evidence"


class LeakInEvent(NamedTuple):
    """Something in an event, which no copy can withhold."""

    seq: int
    type: str
    what: str  # in words that do not give it away


class _Text(NamedTuple):
    seq: int
    type: str
    case: str | None
    run: str | None = None  # for the bundle, prompt or config of that run
    is_a_rationale: bool = False
    blob: str | None = None  # if it can be withheld


@dataclass
class Exposure:
    rationales: int = 0  # all that the ledger has
    public_rationales: set[str] = field(default_factory=set)  # the blobs that can stay
    leaks: list[LeakInEvent] = field(default_factory=list)
    quoting_rationales: dict[int, str] = field(default_factory=dict)  # their cases, by event
    quoting_elsewhere: dict[str, None] = field(default_factory=dict)  # the cases of which any other field does
    quoting_runs: dict[str, None] = field(default_factory=dict)  # whose bundle, prompt or config does
    quoting_in_events: dict[str, None] = field(default_factory=dict)  # the cases of such rationales as are in no blob


def exposure_of(workspace: Workspace, replay: Replay) -> Exposure:
    inspection = _Inspection(replay)
    by_case = _events_by_case(replay)
    for seqs in workspace.tracked("Looking for leaks", by_case.values(), len(by_case)):
        inspection.look_at([entry for rows in replay.store.events_at(seqs) for _, entry, _ in rows])
    return inspection.result()


def _events_by_case(replay: Replay) -> dict[str | None, list[int]]:
    seqs = defaultdict(list)
    for rows in replay.store.entries(replay.head.size - 1, 0):
        for seq, entry in rows:
            data = decode_event(entry)["data"]
            if not isinstance(data, _WITHOUT_WORDS):
                seqs[getattr(data, "case", None)].append(seq)
    return seqs


class _Inspection:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._known = detection.at_hand(replay.store.path.parent)
        self._found = Exposure()
        self._withheld: set[str] = set()
        self._long_quotes = LongQuotes()
        self._texts: list[_Text] = []  # by their numbers there
        self._searches: dict[str, ev.Fetched] = {}  # one for each blob of evidence
        self._runs_seen: set[str] = set()

    def look_at(self, entries: list[bytes]) -> None:
        """The events of one case, with its declaration first. Or those of none."""
        events = [decode_event(entry) for entry in entries]
        searches = {data.texts: data for each in events if isinstance(data := each["data"], ev.Fetched) and data.texts}
        self._searches |= searches
        evidence = CaseEvidence(self._evidence_in(searches.values()))
        for event, entry in zip(events, entries, strict=True):
            self._look_at_event(event, jsontext.loads(entry)["data"], evidence)

    def _look_at_event(self, event: ev.Event, fields: dict[str, Any], evidence: CaseEvidence) -> None:
        data = event["data"]
        place = _Text(event["seq"], event["type"], fields.get("case"))
        fields = {name: value for name, value in fields.items() if name not in _NOT_WORDS and "_blob" not in name}
        if isinstance(data, ev.Started):
            del fields["agent"]
            self._look_at_agent(place._replace(run=data.run), data)
        elif isinstance(data, ev.Rewarded):
            fields["value"] = jsontext.loads(self._replay.store.blob(data.batch))["predictions"]
        if what := self._secret_in("\n".join(detection.texts_in(fields))):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, what))

        if isinstance(data, ev.Committed) and (rationale := rationale_of(self._replay.store, data)):
            fields.pop("rationale", None)
            self._look_at_rationale(place._replace(is_a_rationale=True, blob=data.rationale_blob), rationale, evidence)
        own_words = [fields.get(name) for name in _OF_AN_AGENT]
        if isinstance(data, ev.Fetched) and data.run is not None:
            own_words.append(data.query)
        self._hold_against_all_evidence(place, _texts_in(own_words))
        for text in _texts_in(fields):
            if place.case is not None and evidence.is_quoted_in(text):
                self._found.quoting_elsewhere[place.case] = None
                if isinstance(data, ev.Declared):  # an agent that repeats the question gives nothing more away
                    evidence.leave_out(text)

    def _look_at_agent(self, place: _Text, started: ev.Started) -> None:
        if started.run in self._runs_seen:
            return
        self._runs_seen.add(started.run)
        name = self._replay.state.runs[started.run].stored
        stored = None if name is None else self._replay.store.blob(name)
        if what := secret_in_agent(started.agent, stored, self._known):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, f"a secret: {what}"))
        self._hold_against_all_evidence(place, _texts_in([started.agent.name, started.agent.config]))
        if stored is not None:
            with suppress(ValueError):  # a bundle that cannot be read draws a warning of its own
                self._hold_against_all_evidence(place, texts_of(started.agent, stored))

    def _look_at_rationale(self, place: _Text, text: str, evidence: CaseEvidence) -> None:
        self._found.rationales += 1
        if place.blob is not None:
            self._found.public_rationales.add(place.blob)
            if self._secret_in(text):
                self._withheld.add(place.blob)
        if evidence.is_quoted_in(text):
            self._note_a_quoting_rationale(place)
        self._hold_against_all_evidence(place, [text])

    def _note_a_quoting_rationale(self, place: _Text) -> None:
        assert place.case is not None
        self._found.quoting_rationales[place.seq] = place.case
        if place.blob is None:
            self._found.quoting_in_events[place.case] = None
        else:
            self._withheld.add(place.blob)

    def _secret_in(self, text: str) -> str | None:
        return detection.secret_in_text(text, self._known) or detection.password_in_a_url(text)

    def _hold_against_all_evidence(self, place: _Text, texts: Iterable[str]) -> None:
        for text in texts:
            self._long_quotes.add(len(self._texts), text)
            self._texts.append(place)

    def _evidence_in(self, searches: Iterable[ev.Fetched]) -> Iterator[str]:
        for search in searches:
            with suppress(Unverified):  # a blob that holds no documents was shown to no agent
                for document in documents(self._replay.store, search):
                    yield document.text
                    yield document.title or ""

    def result(self) -> Exposure:
        found = self._found
        specs = (case.spec for case in self._replay.state.cases.values())
        declared = (text for spec in specs for text in _texts_in([spec.question, list(spec.queries), spec.context]))
        quoting = self._long_quotes.quoting(self._evidence_in(self._searches.values()), declared)
        for place in dict.fromkeys(self._texts[number] for number in sorted(quoting)):
            if place.is_a_rationale:
                self._note_a_quoting_rationale(place)
            elif place.run is not None:
                found.quoting_runs[place.run] = None
            elif place.case is not None:
                found.quoting_elsewhere[place.case] = None
            if place.blob is None:
                where = "" if place.run is None else f', in the bundle, prompt or config of run "{place.run}"'
                found.leaks.append(LeakInEvent(place.seq, place.type, _QUOTATION + where))
        found.public_rationales -= self._withheld
        found.leaks.sort()
        return found


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def write_published_copy(workspace: Workspace, source: Replay, draft: Path, public_rationales: set[str]) -> None:
    """Of the events that were verified, though a writer may have added more since. Rationales go by their hashes."""
    with filling_a_published_copy(draft) as copy:
        is_public = _copy_events(workspace, source, copy, public_rationales)
        commits = source.store.commits(source.head.size, 1)
        rows = ((commit.size, commit.signer.decode(), commit.signature, commit.frontier) for commit in commits)
        copy.executemany("INSERT INTO commits VALUES (?, ?, ?, ?)", rows)
        copy.executemany("INSERT INTO blobs VALUES (?, ?)", _blobs(source, is_public))


def _copy_events(
    workspace: Workspace, source: Replay, copy: sqlite3.Connection, public_rationales: set[str]
) -> dict[str, bool]:
    """Returns the blobs that they name, and whether each stays public."""
    is_public: dict[str, bool] = {}
    for chunk in source.store.events(source.head.size - 1, 0):
        rows = []
        for seq, entry, stored_hash in chunk:
            data = decode_event(entry)["data"]
            rows.append((seq, entry.decode(), stored_hash.decode(), *lookup.columns(source.state, data)))
            for blob_field in data.TYPE.blobs:
                if name := getattr(data, blob_field):
                    is_public[name] = (
                        is_public.get(name) or blob_field not in ev.WITHHOLDABLE or name in public_rationales
                    )
        copy.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        workspace.report("Copying", seq + 1, source.head.size)
    return is_public


def _blobs(source: Replay, is_public: dict[str, bool]) -> Iterator[tuple[str, bytes]]:
    """One that no event names is left out. It can be the texts of a search that was too large to record."""
    for name, stays in is_public.items():
        yield name, zlib.compress(source.store.blob(name)) if stays else WITHHELD


_STAYS_PUBLIC = (
    "All else stays public: questions and their columns, revealed outcomes, predictions, other rationales, queries, "
    "document ids, and agents' bundles, prompts and config."
)
_MOST_NAMED = 10


def publish(workspace: Workspace, output: Path, *, force: bool) -> Result:
    refuse_a_private_output(output, is_a_copy=True)  # before the replay and the scan, which are slow
    with sound_replay(workspace) as source:
        require_every_blob(source, "Publishing")
        exposure = exposure_of(workspace, source)

        def is_an_earlier_copy(path: Path) -> bool:
            return origin_of_a_published_copy(path) == source.head.origin

        if exposure.leaks and not force:
            raise _would_leak(exposure.leaks, output, replaces=output.exists() and not is_an_earlier_copy(output))
        with output_file(output, is_an_earlier_copy, force=force, is_a_copy=True) as draft:
            write_published_copy(workspace, source, draft, exposure.public_rationales)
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
        notes.info(f"It withholds {what_is_withheld(copy)}. To check it, an auditor passes `--allow withheld`.")
    else:
        notes.info("Nothing is withheld, since the ledger has no evidence texts, transcripts or failures' messages.")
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
