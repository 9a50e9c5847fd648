"""What a published copy would give away: secrets, and quotations from the evidence that it withholds."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ledger.checks.agents import texts_of
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.decoding import decode_event
from ledger.kernel.errors import Unverified
from ledger.kernel.replay import Replay
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.store.documents import documents
from ledger.store.texts import rationale_of
from ledger.store.workspace import Workspace

AT_LENGTH = 12  # words in a row
SHORTEST = 5  # words of a title or a text that is quoted whole
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each character is a word
_ESCAPE = re.compile(r"\\+(?:u(?P<code>[0-9a-fA-F]{4})|xa0|[nrt])")  # as JSON and Python's repr write them
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_AT_ONCE = 1 << 20  # passages

# These hold no words but ours, and their keys and ciphertexts look like secrets.
_WITHOUT_WORDS = (ev.Created, ev.Upgraded, ev.Revoked, ev.Sealed, ev.Scored)
_NOT_WORDS = ("key", "salt", "root", "corpus")
# Where an agent or a server has its say in the event itself. The first three are from before format 3.
_OF_AN_AGENT = ("rationale", "message", "problem", "unseen", "value", "model")
_QUOTATION = "a long quotation from the evidence"


class LongQuotes:
    """Finds which numbered strings quote the evidence. Either may have millions of words, so only one side is kept."""

    def __init__(self) -> None:
        self._passages = array("q")
        self._owners = array("i")

    def add(self, number: int, text: str) -> None:
        passages = list(_passages(_words(text), AT_LENGTH))
        self._passages.extend(passages)
        self._owners.extend(repeat(number, len(passages)))

    def quoting(self, evidence: Iterable[str], public: Iterable[str]) -> set[int]:
        """Return the numbers of those that share a passage with the evidence, unless a `public` text has it."""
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
    """Split into words, without their case, punctuation or escapes."""
    return _WORD.findall(_ESCAPE.sub(_unescaped, text).casefold())


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape["code"], 16)) if escape["code"] else " "


def _passages(words: list[str], length: int) -> Iterator[int]:
    """Hash each run of `length` words."""
    return map(hash, zip(*(words[start:] for start in range(length)), strict=False))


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


def scan_for_leaks(workspace: Workspace, replay: Replay, *, keep_entries: bool) -> Exposure:
    scanner = _Scanner(replay, keep_entries)
    by_case = _events_by_case(replay)
    for seqs in workspace.tracked("Looking for leaks", by_case.values(), len(by_case)):
        scanner.scan([entry for rows in replay.store.events_at(seqs) for _, entry, _ in rows])
    return scanner.result()


def _events_by_case(replay: Replay) -> dict[str | None, list[int]]:
    seqs = defaultdict(list)
    for rows in replay.store.entries(replay.head.size - 1, 0):
        for seq, entry in rows:
            data = decode_event(entry)["data"]
            if not isinstance(data, _WITHOUT_WORDS):
                seqs[getattr(data, "case", None)].append(seq)
    return seqs


class _Scanner:
    def __init__(self, replay: Replay, keep_entries: bool) -> None:
        self._replay = replay
        self._keep_entries = keep_entries
        self._known = detection.within_reach(replay.store.path.parent)
        self._found = Exposure()
        self._withheld: set[str] = set()
        self._long_quotes = LongQuotes()
        self._texts: list[_Place] = []  # by their numbers there
        self._searches: dict[str, ev.Fetched] = {}  # one for each blob of evidence
        self._runs_seen: set[str] = set()

    def scan(self, entries: list[bytes]) -> None:
        """Scan the events of one case, with its declaration first. Or those of none."""
        events = [decode_event(entry) for entry in entries]
        searches = {data.texts: data for each in events if isinstance(data := each["data"], ev.Fetched) and data.texts}
        self._searches |= searches
        evidence = CaseEvidence(self._evidence_in(searches.values()))
        for event, entry in zip(events, entries, strict=True):
            self._scan_event(event, jsontext.loads(entry)["data"], evidence)

    def _scan_event(self, event: ev.Event, fields: dict[str, Any], evidence: CaseEvidence) -> None:
        data = event["data"]
        place = _Place(event["seq"], event["type"], fields.get("case"))
        not_words = (*_NOT_WORDS, *data.TYPE.blobs)
        fields = {name: value for name, value in fields.items() if name not in not_words}
        if isinstance(data, ev.Started):
            del fields["agent"]
            self._scan_agent(place._replace(run=data.run), data)
        elif isinstance(data, ev.Applied):
            fields["text"] = self._replay.store.blob(data.stored).decode(errors="replace")
        elif isinstance(data, ev.Rewarded):
            fields["value"] = jsontext.loads(self._replay.store.blob(data.batch))["predictions"]
        if what := self._secret_in("\n".join(detection.strings_in(fields))):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, what))

        if isinstance(data, ev.Committed) and (rationale := rationale_of(self._replay.store, data)):
            fields.pop("rationale", None)
            self._scan_rationale(place._replace(is_a_rationale=True, blob=data.rationale_blob), rationale, evidence)
        own_words = [fields.get(name) for name in _OF_AN_AGENT]
        if isinstance(data, ev.Fetched) and data.run is not None:
            own_words.append(data.query)
        self._check_for_long_quotes(place, _texts_in(own_words))
        for text in _texts_in(fields):
            if place.case is not None and evidence.is_quoted_in(text):
                self._found.quoting_elsewhere[place.case] = None
                if isinstance(data, ev.Declared):  # an agent that repeats the question gives nothing more away
                    evidence.leave_out(text)

    def _scan_agent(self, place: _Place, started: ev.Started) -> None:
        if started.run in self._runs_seen:
            return
        self._runs_seen.add(started.run)
        name = self._replay.state.runs[started.run].stored
        if started.entry is not None and self._keep_entries:
            self._found.public_blobs.add(started.entry)
        elif started.entry is not None:
            name = None
        stored = None if name is None else self._replay.store.blob(name)
        if what := secret_in_agent(started.agent, stored, self._known):
            self._found.leaks.append(LeakInEvent(place.seq, place.type, f"a secret: {what}"))
        self._check_for_long_quotes(place, _texts_in([started.agent.name, started.agent.config]))
        if stored is not None:
            with suppress(ValueError):  # a bundle that cannot be read draws a warning of its own
                self._check_for_long_quotes(place, texts_of(started.agent, stored))

    def _scan_rationale(self, place: _Place, text: str, evidence: CaseEvidence) -> None:
        self._found.rationales += 1
        if place.blob is not None:
            self._found.public_blobs.add(place.blob)
            if self._secret_in(text):
                self._withheld.add(place.blob)
        if evidence.is_quoted_in(text):
            self._note_a_quoting_rationale(place)
        self._check_for_long_quotes(place, [text])

    def _note_a_quoting_rationale(self, place: _Place) -> None:
        assert place.case is not None
        self._found.quoting_rationales[place.seq] = place.case
        if place.blob is None:
            self._found.quoting_in_events[place.case] = None
        else:
            self._withheld.add(place.blob)

    def _secret_in(self, text: str) -> str | None:
        return detection.secret_in_text(text, self._known) or detection.password_in_url(text)

    def _check_for_long_quotes(self, place: _Place, texts: Iterable[str]) -> None:
        for text in texts:
            self._long_quotes.add(len(self._texts), text)
            self._texts.append(place)

    def _evidence_in(self, searches: Iterable[ev.Fetched]) -> Iterator[str]:
        for search in searches:
            with suppress(Unverified):  # a blob that holds no documents was shown to no agent
                for document in documents(self._replay.store, search):
                    yield document.text
                    yield document.title or ""
                    yield from _texts_in(document.fields)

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
        found.public_blobs -= self._withheld
        found.leaks.sort()
        return found


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
