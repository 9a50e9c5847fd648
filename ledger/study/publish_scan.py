"""What a published copy would give away: secrets, and quotations from the evidence that it withholds.

There are two passes, and a second process takes half of each:

1. Case by case, every event is searched for secrets, and for quotations from that case's own evidence.
2. What agents and servers wrote is searched for long quotations from any evidence in the ledger.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ledger.checks.agents import texts_of
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.decoding import decode_event
from ledger.kernel.errors import Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.replay import Replay
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.store.documents import documents
from ledger.store.texts import rationale_of
from ledger.store.workspace import Workspace
from ledger.study import quotations
from ledger.study.quotations import CaseEvidence, Hashes, Passages
from ledger.study.replay import meanwhile

# These hold no words but ours, and their keys and ciphertexts look like secrets.
_WITHOUT_WORDS = (ev.Created, ev.Upgraded, ev.Revoked, ev.Sealed, ev.Scored)
_NOT_WORDS = ("key", "salt", "root", "corpus")
# Where an agent or a server has its say in the event itself. The first three are from before format 3.
_OF_AN_AGENT = frozenset(("rationale", "message", "problem", "unseen", "value", "model"))
_QUOTATION = "a long quotation from the evidence"
_CASES_AT_ONCE = 100


class LeakInEvent(NamedTuple):
    """Something in an event, which no copy can withhold."""

    seq: int
    type: str
    what: str  # in words that do not give it away


class _Place(NamedTuple):
    seq: int
    type: str
    case: str | None
    run: str | None = None  # for the bundle, prompt or config of that run
    is_a_rationale: bool = False
    blob: str | None = None  # if it can be withheld


@dataclass
class Exposure:
    rationales: int = 0  # all that the ledger has
    public_blobs: set[str] = field(default_factory=set)  # the rationales that can stay, and the entries that are to
    leaks: list[LeakInEvent] = field(default_factory=list)
    quoting_rationales: dict[int, str] = field(default_factory=dict)  # their cases, by event
    quoting_elsewhere: dict[str, None] = field(default_factory=dict)  # the cases of which any other field does
    quoting_runs: dict[str, None] = field(default_factory=dict)  # whose bundle, prompt or config does
    quoting_in_events: dict[str, None] = field(default_factory=dict)  # the cases of such rationales as are in no blob


class EventsToScan:
    """The numbers of each case's events, and of those that have no case. It is filled during the replay."""

    def __init__(self) -> None:
        self.by_case: dict[str | None, list[int]] = defaultdict(list)

    def add(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            data = event["data"]
            if type(data) not in _WITHOUT_WORDS:
                self.by_case[getattr(data, "case", None)].append(event["seq"])


class _Context(NamedTuple):
    known: detection.Secrets
    stored: dict[str, str | None]  # the blob of each run's bundle or prompt
    keep_entries: bool


@dataclass
class _Scanned:
    """What the first pass has found in some cases."""

    exposure: Exposure = field(default_factory=Exposure)
    withheld: set[str] = field(default_factory=set)  # rationales. Another case may have the same one, and pass it
    searches: dict[str, int] = field(default_factory=dict)  # an event for each blob of evidence
    own_words: list[Passages] = field(default_factory=list)  # for the second pass
    places: list[_Place] = field(default_factory=list)  # of the texts in `own_words`, by their numbers

    def note_a_quoting_rationale(self, place: _Place) -> None:
        assert place.case is not None
        self.exposure.quoting_rationales[place.seq] = place.case
        if place.blob is None:
            self.exposure.quoting_in_events[place.case] = None
        else:
            self.withheld.add(place.blob)

    def note_a_long_quotation(self, place: _Place) -> None:
        if place.is_a_rationale:
            self.note_a_quoting_rationale(place)
        elif place.run is not None:
            self.exposure.quoting_runs[place.run] = None
        elif place.case is not None:
            self.exposure.quoting_elsewhere[place.case] = None
        if place.blob is None:
            where = "" if place.run is None else f', in the bundle, prompt or config of run "{place.run}"'
            self.exposure.leaks.append(LeakInEvent(place.seq, place.type, _QUOTATION + where))

    def merge(self, other: "_Scanned") -> None:
        ours, theirs = self.exposure, other.exposure
        ours.rationales += theirs.rationales
        ours.public_blobs |= theirs.public_blobs
        ours.leaks += theirs.leaks
        ours.quoting_rationales |= theirs.quoting_rationales
        ours.quoting_elsewhere |= theirs.quoting_elsewhere
        ours.quoting_runs |= theirs.quoting_runs
        ours.quoting_in_events |= theirs.quoting_in_events
        self.withheld |= other.withheld
        self.searches |= other.searches
        self.own_words += [Passages(batch.hashes, batch.owners + len(self.places)) for batch in other.own_words]
        self.places += other.places


def scan_for_leaks(workspace: Workspace, replay: Replay, events: EventsToScan, *, keep_entries: bool) -> Exposure:
    known = detection.within_reach(replay.store.path.parent)
    context = _Context(known, {name: run.stored for name, run in replay.state.runs.items()}, keep_entries)
    cases = list(events.by_case.values())
    half = len(cases) // 2
    with meanwhile(replay, _scan_cases, cases[half:], context) as other_half:
        scanned = _scan_cases(replay, workspace.tracked("Looking for leaks", cases[:half], half), context)
        scanned.merge(other_half())

    quoted = _quoted(replay, quotations.distinct(scanned.own_words), sorted(scanned.searches.values()))
    numbers = chain.from_iterable(batch.owners_of(quoted) for batch in scanned.own_words)
    for place in dict.fromkeys(scanned.places[number] for number in numbers):
        scanned.note_a_long_quotation(place)
    scanned.exposure.public_blobs -= scanned.withheld
    scanned.exposure.leaks.sort()
    return scanned.exposure


# The first pass


def _scan_cases(replay: Replay, cases: Iterable[list[int]], context: _Context) -> _Scanned:
    scanner = _Scanner(replay.store, context)
    scanned = scanner.scanned

    def own_words() -> Iterator[str]:
        for entries in _entries_of(replay, cases):
            for place, text in scanner.scan(entries):
                scanned.places.append(place)
                yield text

    scanned.own_words = list(quotations.passages_in(own_words()))
    return scanned


def _entries_of(replay: Replay, cases: Iterable[list[int]]) -> Iterator[list[bytes]]:
    """Yield each case's entries. Many cases are read together, since a query costs more than a case's rows do."""
    remaining = iter(cases)
    while batch := list(islice(remaining, _CASES_AT_ONCE)):
        seqs = sorted(chain.from_iterable(batch))
        entries = dict(zip(seqs, replay.entries_at(seqs), strict=True))
        for case in batch:
            yield [entries[seq] for seq in case]


class _Scanner:
    def __init__(self, store: Store, context: _Context) -> None:
        self.scanned = _Scanned()
        self._found = self.scanned.exposure
        self._store = store
        self._context = context
        self._runs_seen: set[str] = set()
        self._own_words: list[tuple[_Place, str]] = []

    def scan(self, entries: list[bytes]) -> list[tuple[_Place, str]]:
        """Scan the events of one case, with its declaration first. Or those of none.

        Return what agents and servers wrote in them, for the second pass.
        """
        self._own_words = []
        events = [orjson.loads(entry) for entry in entries]  # the replay has found them to be strict JSON
        searches = {}
        for event, entry in zip(events, entries, strict=True):
            if event["type"] == ev.Fetched.TYPE.name and (texts := event["data"].get("texts")):
                searches[texts] = decode_event(entry)["data"]
                self.scanned.searches[texts] = event["seq"]
        evidence = CaseEvidence(_evidence_in(self._store, searches.values()))
        for event, entry in zip(events, entries, strict=True):
            self._scan_event(event, entry, evidence)
        return self._own_words

    def _scan_event(self, event: dict[str, Any], entry: bytes, evidence: CaseEvidence) -> None:
        model = ev.MODELS[event["type"]]
        fields = event["data"]
        place = _Place(event["seq"], event["type"], fields.get("case"))
        has_rationale = model is ev.Committed and ("rationale_blob" in fields or "rationale" in fields)
        if model is ev.Started:
            del fields["agent"]
            self._scan_agent(place._replace(run=fields["run"]), decode_event(entry)["data"])
        elif model is ev.Applied:
            fields["text"] = self._store.blob(fields["stored"]).decode(errors="replace")
        elif model is ev.Rewarded:
            fields["value"] = jsontext.loads(self._store.blob(fields["batch"]))["predictions"]
        for name in _NOT_WORDS + model.TYPE.blobs:
            if name in fields:
                del fields[name]
        if what := self._secret_in("\n".join(detection.strings_in(fields))):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, what))

        if has_rationale and (rationale := rationale_of(self._store, data := decode_event(entry)["data"])):
            fields.pop("rationale", None)
            where = _Place(place.seq, place.type, place.case, is_a_rationale=True, blob=data.rationale_blob)
            self._scan_rationale(where, rationale, evidence)
        if not _OF_AN_AGENT.isdisjoint(fields):
            self._keep_own_words(place, _texts_in([fields[name] for name in fields if name in _OF_AN_AGENT]))
        if model is ev.Fetched and fields.get("run") is not None:
            self._keep_own_words(place, [fields["query"]])
        if place.case is None:
            return
        for text in evidence.quoting(_texts_in(fields)):
            self._found.quoting_elsewhere[place.case] = None
            if model is ev.Declared:  # an agent that repeats the question gives nothing more away
                evidence.leave_out(text)

    def _scan_agent(self, place: _Place, started: ev.Started) -> None:
        if started.run in self._runs_seen:
            return
        self._runs_seen.add(started.run)
        name = self._context.stored[started.run]
        if started.entry is not None and self._context.keep_entries:
            self._found.public_blobs.add(started.entry)
        elif started.entry is not None:
            name = None
        stored = None if name is None else self._store.blob(name)
        if what := secret_in_agent(started.agent, stored, self._context.known):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, f"a secret: {what}"))
        self._keep_own_words(place, _texts_in([started.agent.name, started.agent.config]))
        if stored is not None:
            with suppress(ValueError):  # a bundle that cannot be read draws a warning of its own
                self._keep_own_words(place, texts_of(started.agent, stored))

    def _scan_rationale(self, place: _Place, text: str, evidence: CaseEvidence) -> None:
        self._found.rationales += 1
        if place.blob is not None:
            self._found.public_blobs.add(place.blob)
            if self._secret_in(text):
                self.scanned.withheld.add(place.blob)
        if evidence.quoting([text]):
            self.scanned.note_a_quoting_rationale(place)
        self._own_words.append((place, text))

    def _secret_in(self, text: str) -> str | None:
        return detection.secret_in_text(text, self._context.known) or detection.password_in_url(text)

    def _keep_own_words(self, place: _Place, texts: Iterable[str]) -> None:
        for text in texts:
            self._own_words.append((place, text))


# The second pass


def _quoted(replay: Replay, passages: Hashes, searches: list[int]) -> Hashes:
    """Return those of the passages that the evidence has, unless a case's declaration has them too."""
    if len(passages) == 0:
        return passages
    half = len(searches) // 2
    with meanwhile(replay, _in_evidence, passages, searches[half:]) as in_other_half:
        quoted = passages[_in_evidence(replay, passages, searches[:half]) | in_other_half()]
    specs = (case.spec for case in replay.state.cases.values())
    declared = (text for spec in specs for text in _texts_in([spec.question, list(spec.queries), spec.context]))
    return quoted[~quotations.occurring(quoted, declared)]


def _in_evidence(replay: Replay, passages: Hashes, searches: Sequence[int]) -> NDArray[np.bool_]:
    events = replay.events_at(searches)
    return quotations.occurring(passages, _evidence_in(replay.store, (event["data"] for event in events)))


def _evidence_in(store: Store, searches: Iterable[ev.Fetched]) -> Iterator[str]:
    for search in searches:
        try:
            found = documents(store, search)
        except Unverified:
            assert search.texts
            store.blob(search.texts)  # which raises if it has changed since the replay
            continue  # a blob that holds no documents was shown to no agent
        for document in found:
            yield document.text
            if document.title:
                yield document.title
            if document.fields:
                yield from _texts_in(document.fields)


def _texts_in(value: dict[str, Any] | list[Any]) -> list[str]:
    texts = []
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, (dict, list)):
            texts += _texts_in(item)
    return texts
