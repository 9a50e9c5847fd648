"""The long texts of the report's cases, within a budget. Each run's worst cases get theirs first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from typing import Any, NamedTuple

from ledger import jsontext
from ledger.analysis.messages import Message
from ledger.analysis.transcripts import conversation_in
from ledger.core import baselines
from ledger.core import events as ev
from ledger.core.state import Case, RunOnSplit, SavedSearch
from ledger.errors import Unverified
from ledger.log.store import Store
from ledger.running.briefs import documents_or_marks
from ledger.text import count, visible

# In bytes of the page. Each kind of text has its own, so that long conversations cannot crowd out the rest.
BUDGETS = {"conversations": 2_000_000, "evidence": 1_500_000, "rationales": 1_000_000, "failures": 500_000}
LONGEST_TEXT = 3000  # characters
MOST_MESSAGES = 40  # of a conversation
_FEWEST_MESSAGES = 5

Json = dict[str, Any]


def encoded(value: Any) -> bytes:
    """As the page holds it. Inside a script element, only "<" could end the data early."""
    return jsontext.dumps(value).replace(b"<", b"\\u003c")


def shortened(text: str) -> str:
    """A long text keeps its end too, where a prompt has its instructions and a traceback its error."""
    text = text.replace("\r\n", "\n")
    if len(text) > LONGEST_TEXT:
        end = LONGEST_TEXT // 3
        left_out = count(len(text) - LONGEST_TEXT, "character")
        text = f"{text[: LONGEST_TEXT - end]}…\n[{left_out} left out]\n…{text[-end:]}"
    return visible(text)


class Attempted(NamedTuple):
    seq: int
    data: ev.Committed | ev.Failed


@dataclass(slots=True)
class PagedAnswer:
    """One run on one case, with the two objects that the page has for them."""

    run: RunOnSplit
    case: Case
    score: float | None
    attempts: Sequence[Attempted]
    of_the_answer: Json
    of_the_case: Json


class TextsGiven(NamedTuple):
    """How many answers have a kind of text, and for how many of those it is in the page."""

    wanted: int
    given: int


class _Addition(NamedTuple):
    """Fields for an object of the page. `searches` go to its case."""

    fields: Json
    searches: Sequence[Json] = ()
    context: Json | None = None


class Texts:
    """`values` has each text and document once. The page's objects hold positions in that list."""

    def __init__(self, store: Store) -> None:
        self.values: list[Any] = []
        self.spending: dict[str, TextsGiven] = {}
        self._store = store
        self._left = dict(BUDGETS)
        self._positions: dict[bytes, int] = {}
        self._new: list[bytes] = []  # since the last addition was paid for or dropped
        self._searches_in: set[int] = set()

    def add_to(self, answers_by_run: Iterable[list[PagedAnswer]]) -> None:
        queues = [sorted(answers, key=_worst_first) for answers in answers_by_run]
        self._spend("failures", queues, _has_a_failure, self._failures)
        self._spend("rationales", queues, _has_a_rationale, self._rationale)
        talkers = len([queue for queue in queues if any(_has_a_transcript(answer) for answer in queue)])
        share = BUDGETS["conversations"] // max(talkers, 1)
        self._spend("conversations", queues, _has_a_transcript, partial(self._conversation, share))
        self._spend("evidence", queues, _has_evidence, self._evidence)

    def add_the_rest_to(self, cases: Iterable[tuple[Case, Json]]) -> None:
        """The shown columns and the searches that no run has brought in, until the first case that does not fit."""
        has_room = True
        for case, of_the_case in cases:
            if has_room:
                addition = self._of_a_case(case, of_the_case, case.searches)
                has_room = self._pay("evidence", addition, of_the_case) is not None
            lacks_context = case.spec.context and "context" not in of_the_case
            if lacks_context or len(of_the_case.get("searches", ())) < len(case.searches):
                of_the_case["omitted"] = True

    def _spend(
        self,
        budget: str,
        queues: list[list[PagedAnswer]],
        wants: Callable[[PagedAnswer], bool],
        addition_for: Callable[[PagedAnswer], _Addition],
    ) -> None:
        """The run that has had the least goes next. A run gets no more once its next case does not fit."""
        waiting = [[answer for answer in queue if wants(answer)] for queue in queues]
        given = [0 for _ in waiting]
        turns = [(0, at) for at, queue in enumerate(waiting) if queue]
        while turns:
            spent, at = heappop(turns)
            answer = waiting[at][given[at]]
            addition = addition_for(answer)
            cost = self._pay(budget, addition, answer.of_the_case)
            if cost is None:
                continue
            answer.of_the_answer.update(addition.fields)
            given[at] += 1
            if given[at] < len(waiting[at]):
                heappush(turns, (spent + cost, at))
        for queue, served in zip(waiting, given, strict=True):
            for answer in queue[served:]:
                answer.of_the_answer["omitted"] = True
        self.spending[budget] = TextsGiven(wanted=sum(len(queue) for queue in waiting), given=sum(given))

    def _pay(self, budget: str, addition: _Addition, of_the_case: Json) -> int | None:
        """Give the case its part, and return the cost of it all. None if it does not fit."""
        new = self._new
        self._new = []
        cost = sum(len(text) + 1 for text in new) + sum(len(encoded(part)) for part in addition if part)
        if cost > self._left[budget]:
            for text in new:
                del self._positions[text]
                self.values.pop()
            return None
        self._left[budget] -= cost
        if addition.context is not None:
            of_the_case["context"] = addition.context
        for search in addition.searches:
            of_the_case.setdefault("searches", []).append(search)
            self._searches_in.add(search["seq"])
        return cost

    def _position(self, value: Any) -> int:
        text = encoded(value)
        if text not in self._positions:
            self._positions[text] = len(self.values)
            self.values.append(value)
            self._new.append(text)
        return self._positions[text]

    def _text(self, text: str) -> int:
        return self._position(shortened(text))

    def _failures(self, answer: PagedAnswer) -> _Addition:
        failures = []
        for seq, data in answer.attempts:
            if isinstance(data, ev.Failed):
                failures.append({"seq": seq, "cause": visible(data.cause), "message": self._text(data.message)})
        return _Addition({"failures": failures})

    def _rationale(self, answer: PagedAnswer) -> _Addition:
        data = answer.attempts[-1].data
        assert isinstance(data, ev.Committed)
        fields: Json = {}
        if data.rationale:
            fields["rationale"] = self._text(data.rationale)
        if data.cites:
            fields["cites"] = [self._text(cite) for cite in data.cites]
        if data.model:
            fields["model"] = self._text(data.model)
        return _Addition(fields)

    def _conversation(self, share: int, answer: PagedAnswer) -> _Addition:
        """It is cut further if it would take over half of a run's share, so that every run has room for some."""
        whole = list(self._messages(answer.attempts))
        most = MOST_MESSAGES
        while most > _FEWEST_MESSAGES and len(encoded([shortened(text) for _, text in _ends(whole, most)])) > share / 2:
            most //= 2
        messages = _ends(whole, most)
        shown = [{"role": role and shortened(role), "text": self._text(text)} for role, text in messages]
        return _Addition({"conversation": shown})

    def _messages(self, attempts: Sequence[Attempted]) -> Iterator[Message]:
        for number, (seq, data) in enumerate(attempts, start=1):
            if data.transcript is None:
                continue
            if len(attempts) > 1:
                yield Message(None, f"Attempt {number} of {len(attempts)}, at event {seq}.")
            yield from conversation_in(self._store, data.transcript)

    def _evidence(self, answer: PagedAnswer) -> _Addition:
        read = baselines.searches_read(answer.run, answer.case)
        fields = {
            "read": list(dict.fromkeys(search.seq for search in read)),
            "asked": [search.seq for search in answer.run.own_searches.get(answer.case.id, [])],
        }
        addition = self._of_a_case(answer.case, answer.of_the_case, read)
        return addition._replace(fields={name: seqs for name, seqs in fields.items() if seqs})

    def _of_a_case(self, case: Case, of_the_case: Json, searches: Iterable[SavedSearch]) -> _Addition:
        """Its shown columns and these searches, as far as it lacks them."""
        context = None
        if case.spec.context and "context" not in of_the_case:
            context = {visible(name): self._text(as_written(value)) for name, value in case.spec.context.items()}
        lacking = {search.seq: search for search in searches if search.seq not in self._searches_in}
        return _Addition({}, [self._search(search) for search in lacking.values()], context)

    def _search(self, search: SavedSearch) -> Json:
        data = search.data
        assert data, "a state with detail keeps it"
        problem = data.problem
        try:
            documents = documents_or_marks(self._store, data)
        except Unverified:  # a blob that does not fit its event must not be a way to block a report
            documents = []
            problem = "its documents cannot be read"
        fields = {
            "seq": search.seq,
            "query": self._text(data.query),
            "set": visible(data.set),
            "status": data.status,
            "run": data.run and visible(data.run),
            "problem": problem and shortened(problem),
            "withheld": len(data.withheld) or None,
            "documents": [
                self._position({name: shortened(str(part)) for name, part in document._asdict().items() if part})
                for document in documents
            ],
        }
        return filled(fields)


def _ends(messages: list[Message], most: int) -> list[Message]:
    """That many, of which most are the last ones."""
    if len(messages) <= most:
        return messages
    first = max(most // 4, 2)
    remark = Message(None, f"{count(len(messages) - most, 'message')} left out here.")
    return [*messages[:first], remark, *messages[first - most :]]


def filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def as_written(value: Any) -> str:
    """A text as it is, and any other value as JSON, since a browser would round a long number."""
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def _worst_first(answer: PagedAnswer) -> tuple[bool, bool, float]:
    """Held-out cases come before the others, and scored ones before the rest."""
    return answer.case.split.role != "held-out", answer.score is None, -(answer.score or 0)


def _has_a_failure(answer: PagedAnswer) -> bool:
    return answer.case.id in answer.run.failed_at


def _has_a_rationale(answer: PagedAnswer) -> bool:
    if not answer.attempts:
        return False
    data = answer.attempts[-1].data
    return isinstance(data, ev.Committed) and bool(data.rationale or data.cites or data.model)


def _has_a_transcript(answer: PagedAnswer) -> bool:
    return any(attempt.data.transcript is not None for attempt in answer.attempts)


def _has_evidence(answer: PagedAnswer) -> bool:
    if answer.case.spec.context:
        return True
    return len(answer.case.searches) > 0 and len(baselines.searches_read(answer.run, answer.case)) > 0
