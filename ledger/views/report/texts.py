"""The long texts of the report's cases, within a budget.

Half of each budget goes to the largest disagreements between two runs, and half to each run's worst cases. What one of
them does not need goes to the other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import repeat
from typing import Any, NamedTuple

from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.errors import Unverified
from ledger.kernel.fields import SEARCH_KIND
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, RunOnSplit, SavedLookup
from ledger.kernel.text import count, visible
from ledger.scoring import baselines
from ledger.scoring.scores import CaseScore
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor
from ledger.store import texts
from ledger.store.documents import SavedDocument, documents_or_marks
from ledger.views.details import events_as_listed
from ledger.views.messages import Message
from ledger.views.report.attempts import Attempted, Attempts, read_attempts
from ledger.views.report.disagreements import Disagreement, largest_disagreements, pairs_to_compare
from ledger.views.tables import evaluated_cases
from ledger.views.transcripts import conversation_in

# In bytes of the page. Each kind of text has its own, so that long conversations cannot crowd out the rest.
BUDGETS = {"conversations": 2_000_000, "evidence": 1_500_000, "rationales": 1_000_000, "failures": 500_000}
LONGEST_TEXT = 3000  # characters
MOST_MESSAGES = 40  # of a conversation
_MIN_MESSAGES = 5

Json = dict[str, Any]
_OMITTED: Json = {"omitted": True}
_BLANK_MESSAGE = Message("", "")
_BLANK_REMARK = Message(None, "")


def encoded(value: Any) -> bytes:
    """Return JSON to embed in the page. Inside a script element, only "<" could end the data early."""
    return jsontext.dumps(value).replace(b"<", b"\\u003c")


def shortened(text: str) -> str:
    """Cut the middle out of a long text. The end is where a prompt has its instructions, and a traceback its error."""
    text = text.replace("\r\n", "\n")
    if len(text) > LONGEST_TEXT:
        end = LONGEST_TEXT // 3
        left_out = count(len(text) - LONGEST_TEXT, "character")
        text = f"{text[: LONGEST_TEXT - end]}…\n[{left_out} left out]\n…{text[-end:]}"
    return visible(text)


class _Answer(NamedTuple):
    """One run on one case."""

    run: RunOnSplit
    case: Case
    attempts: Sequence[Attempted]


class TextsGiven(NamedTuple):
    """How many answers or cases have a kind of text, and for how many of those it is in the page."""

    wanted: int
    given: int
    noun: str


class _Addition(NamedTuple):
    """What the page gains for one case. `lookups` and `context` go to the case itself."""

    fields: dict[str, Json]  # for the answers, by run
    lookups: Sequence[Json] = ()
    context: Json | None = None


_AdditionFor = Callable[[Sequence[_Answer]], _Addition]  # the answers are all to one case


@dataclass
class _Queue:
    """Cases that wait for a budget, each with the runs that are to get their texts together."""

    waiting: Iterator[tuple[Case, Sequence[str]]]
    shares: int


class Texts:
    """Chooses which texts fit. `values` has each text and document once, and the page refers to them by position."""

    def __init__(
        self,
        replay: Replay,
        attempts: dict[RunOnSplit, Attempts],
        runs: Sequence[str],
        cases: Sequence[Case],
        judged: Sequence[str],
    ) -> None:
        """Runs and cases come in the order of the page. `judged` has the verdict's run and its rival."""
        self.values: list[Any] = []
        self.spending: dict[str, TextsGiven] = {}
        self._replay = replay
        self._redactor = Redactor(detection.within_reach())
        self._attempts = attempts
        self._runs = runs
        self._left = dict(BUDGETS)
        self._positions: dict[bytes, int] = {}
        self._new: list[bytes] = []  # since the last addition was paid for or dropped
        self._lookups_included: set[int] = set()
        self._conversations: dict[str, list[Message]] = {}  # by the transcript's hash
        self._of_answers: dict[str, dict[Case, Json]] = {name: {} for name in runs}
        self._of_cases: dict[Case, Json] = defaultdict(dict)
        self._fill_answers(cases, judged)
        self._fill_cases(cases)

    def of_answer(self, run: RunOnSplit, case: Case) -> Json | None:
        """Return the fields that an answer gets, if any."""
        return self._of_answers[run.name].get(case)

    def of_case(self, case: Case) -> Json:
        fields = self._of_cases.get(case, {})
        lacks_context = case.spec.context and "context" not in fields
        if lacks_context or len(fields.get("searches", ())) < len(case.lookups):
            return fields | _OMITTED
        return fields

    def _fill_answers(self, cases: Sequence[Case], judged: Sequence[str]) -> None:
        wanted: dict[str, dict[str, list[Case]]] = {budget: {} for budget in BUDGETS}  # by run, the worst first
        for name in self._runs:
            for budget, its_cases in self._wanted_by(name).items():
                if its_cases:
                    wanted[budget][name] = its_cases
        if not any(wanted.values()):
            return
        state = self._replay.state
        explained = wanted["rationales"].keys() | wanted["conversations"].keys()
        disagreements = largest_disagreements(state, pairs_to_compare(state, self._runs, judged, explained), cases)
        share = BUDGETS["conversations"] // max(len(wanted["conversations"]), 1)
        fields_for: dict[str, Callable[[_Answer], Json]] = {
            "failures": self._failures,
            "rationales": self._rationale,
            "conversations": partial(self._conversation, share),
        }
        for budget, fields_of in fields_for.items():
            given = self._spend(budget, _queues(wanted[budget], disagreements), partial(_for_each, fields_of))
            self._mark_omitted(wanted[budget], given)
            self.spending[budget] = TextsGiven(sum(map(len, wanted[budget].values())), len(given), "answer")

        given = self._spend("evidence", _queues(wanted["evidence"], disagreements), self._evidence)
        # A case says for itself that it lacks evidence. An answer lacks only the list of its run's own searches.
        searched = {
            name: [case for case in its_cases if case.id in case.split.runs[name].own_lookups]
            for name, its_cases in wanted["evidence"].items()
        }
        self._mark_omitted(searched, given)

    def _wanted_by(self, name: str) -> dict[str, list[Case]]:
        """Return, for each budget, the cases on which the run has such a text, worst score first."""
        state = self._replay.state
        wanted: dict[str, list[CaseScore]] = {budget: [] for budget in BUDGETS}
        for run in state.runs[name].splits.values():
            attempts = self._attempts[run]
            ids_by_budget = {
                "failures": run.failed_at.keys(),
                "rationales": attempts.with_a_rationale,
                "conversations": attempts.with_a_transcript,
                "evidence": {case.id for case in run.split.cases if _has_evidence(run, case)},
            }
            if any(ids_by_budget.values()):
                scores = evaluated_cases(state, run)
                for budget, ids in ids_by_budget.items():
                    wanted[budget] += [each for each in scores if each.case.id in ids]
        return {budget: [each.case for each in sorted(scores, key=_worst_first)] for budget, scores in wanted.items()}

    def _fill_cases(self, cases: Sequence[Case]) -> None:
        """Add the shown columns and lookups that no run has brought in, until the first case that does not fit."""
        with_evidence = [case for case in cases if case.spec.context or case.lookups]
        for case in with_evidence:
            if self._pay("evidence", self._missing_from(case, case.lookups), case) is None:
                break
        whole = [case for case in with_evidence if "omitted" not in self.of_case(case)]
        self.spending["evidence"] = TextsGiven(len(with_evidence), len(whole), "case")

    def _spend(self, budget: str, queues: list[_Queue], addition_for: _AdditionFor) -> set[tuple[str, Case]]:
        """Return the answers that got their texts.

        The queue that has had the least for each of its shares goes next. It gets no more once a case does not fit.
        """
        given: set[tuple[str, Case]] = set()
        turns = [(0.0, at) for at in range(len(queues))]
        while turns:
            spent, at = heappop(turns)
            waiting = next(queues[at].waiting, None)
            if waiting is None:
                continue
            case, names = waiting
            answers = [self._answer(name, case) for name in names if (name, case) not in given]
            cost = self._pay(budget, addition_for(answers), case) if answers else 0
            if cost is not None:
                given.update((name, case) for name in names)
                heappush(turns, (spent + cost / queues[at].shares, at))
        return given

    def _answer(self, name: str, case: Case) -> _Answer:
        run = case.split.runs[name]
        return _Answer(run, case, list(read_attempts(self._replay, self._attempts[run].to_read(case))))

    def _mark_omitted(self, wanted: dict[str, list[Case]], given: set[tuple[str, Case]]) -> None:
        for name, cases in wanted.items():
            self._add_to_answers(name, [case for case in cases if (name, case) not in given], _OMITTED)

    def _add_to_answers(self, run: str, cases: list[Case], fields: Json) -> None:
        """Most answers of a large study get only `_OMITTED`, so they share the one object."""
        of_answers = self._of_answers[run]
        for case in cases:
            earlier = of_answers.get(case, fields)
            of_answers[case] = fields if earlier is fields else earlier | fields

    def _pay(self, budget: str, addition: _Addition, case: Case) -> int | None:
        """Charge an addition to a budget, and make it. Return the cost, or None if it does not fit."""
        new = self._new
        self._new = []
        parts = [*addition.fields.values(), addition.lookups, addition.context]
        cost = sum(len(text) + 1 for text in new) + sum(len(encoded(part)) for part in parts if part)
        if cost > self._left[budget]:
            for text in new:
                del self._positions[text]
                self.values.pop()
            return None
        self._left[budget] -= cost
        for name, fields in addition.fields.items():
            self._add_to_answers(name, [case], fields)
        if addition.context is not None:
            self._of_cases[case]["context"] = addition.context
        for lookup in addition.lookups:
            self._of_cases[case].setdefault("searches", []).append(lookup)
            self._lookups_included.add(lookup["seq"])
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

    def _failures(self, answer: _Answer) -> Json:
        failures = []
        for seq, data in answer.attempts:
            if isinstance(data, ev.Failed):
                message = texts.message_of(self._replay.store, data)
                if data.message:  # from before format 3, when more secrets got through
                    message = self._redactor.message(message)
                failures.append({"seq": seq, "cause": visible(data.cause), "message": self._text(message)})
        return {"failures": failures}

    def _rationale(self, answer: _Answer) -> Json:
        data = answer.attempts[-1].data
        assert isinstance(data, ev.Committed)
        fields: Json = {}
        if rationale := texts.rationale_of(self._replay.store, data):
            fields["rationale"] = self._text(self._redactor.prose(rationale) if data.rationale else rationale)
        if data.cites:
            fields["cites"] = [self._text(cite) for cite in data.cites]
        if data.model:
            fields["model"] = self._text(data.model)
        return fields

    def _conversation(self, share: int, answer: _Answer) -> Json:
        """A conversation is cut further if it would take over half of a run's share, so that each run shows some."""
        whole = list(self._messages(answer.attempts))
        most = MOST_MESSAGES
        while most > _MIN_MESSAGES and len(encoded([text for _, text in _first_and_last(whole, most)])) > share / 2:
            most //= 2
        messages = _first_and_last(whole, most)
        shown = [{"role": role, "text": self._position(text)} for role, text in messages]
        return {"conversation": shown, "messages": _count_said(whole)}

    def _messages(self, attempts: Sequence[Attempted]) -> Iterator[Message]:
        for number, (seq, data) in enumerate(attempts, start=1):
            if data.transcript is None:
                continue
            if len(attempts) > 1:
                yield Message(None, f"Attempt {number:,} of {len(attempts):,}, at event {seq:,}.")
            if data.transcript not in self._conversations:  # any number of cases can name one that is slow to read
                self._conversations[data.transcript] = _ends_of(conversation_in(self._replay.store, data.transcript))
            yield from self._conversations[data.transcript]

    def _evidence(self, answers: Sequence[_Answer]) -> _Addition:
        fields = {}
        read_by_any = []
        for run, case, _ in answers:
            read = baselines.lookups_read(run, case)
            events = {
                "read": list(dict.fromkeys(lookup.seq for lookup in read)),
                "asked": [lookup.seq for lookup in run.own_lookups.get(case.id, [])],
            }
            fields[run.name] = {name: seqs for name, seqs in events.items() if seqs}
            read_by_any += read
        return self._missing_from(answers[0].case, read_by_any)._replace(fields=fields)

    def _missing_from(self, case: Case, lookups: Iterable[SavedLookup]) -> _Addition:
        """Return those of the case's shown columns, and of these lookups, that the page does not have yet."""
        context = None
        if case.spec.context and "context" not in self._of_cases.get(case, {}):
            context = {visible(name): self._text(as_written(value)) for name, value in case.spec.context.items()}
        missing = list(dict.fromkeys(lookup.seq for lookup in lookups if lookup.seq not in self._lookups_included))
        events = events_as_listed(self._replay, missing)
        return _Addition({}, [self._lookup(event["seq"], event["data"]) for event in events], context)

    def _lookup(self, seq: int, data: ev.Fetched) -> Json:
        problem = texts.problem_of(self._replay.store, data)
        try:
            documents = documents_or_marks(self._replay.store, data)
        except Unverified:  # a blob that does not fit its event must not be a way to block a report
            documents = []
            problem = "its documents cannot be read"
        fields = {
            "seq": seq,
            "lookup": None if data.kind == SEARCH_KIND else visible(data.kind),
            "query": self._text(data.query),
            "source": data.source_name and visible(data.source_name),
            "set": visible(data.set),
            "status": data.status,
            "run": data.run and visible(data.run),
            "problem": problem and shortened(problem),
            "withheld": len(data.withheld) or None,
            "documents": [self._position(_document(document)) for document in documents],
        }
        return filled(fields)


def _queues(wanted: dict[str, list[Case]], disagreements: Sequence[Disagreement]) -> list[_Queue]:
    """Return a queue for each run that has such texts, and one for the disagreements with as many shares as those."""
    queues = [_Queue(zip(cases, repeat([name])), shares=1) for name, cases in wanted.items()]
    disputed = {each.case for each in disagreements}
    with_a_text = {(name, case) for name, cases in wanted.items() for case in cases if case in disputed}
    together = [(case, [name for name in pair if (name, case) in with_a_text]) for case, pair in disagreements]
    return [*queues, _Queue(iter(together), shares=max(len(queues), 1))]


def _for_each(fields_of: Callable[[_Answer], Json], answers: Sequence[_Answer]) -> _Addition:
    return _Addition({answer.run.name: fields_of(answer) for answer in answers})


def _document(document: SavedDocument) -> Json:
    parts = document._asdict() | {"fields": as_written(document.fields) if document.fields else None}
    return {name: shortened(part) for name, part in parts.items() if part}


def _ends_of(messages: list[Message]) -> list[Message]:
    """Shorten the messages that could be shown. Those between are only counted, so they lose their text."""
    ends = []
    for at, (role, text) in enumerate(messages):
        if at < MOST_MESSAGES or at >= len(messages) - MOST_MESSAGES:
            ends.append(Message(role and shortened(role), shortened(text)))
        else:
            ends.append(_BLANK_REMARK if role is None else _BLANK_MESSAGE)
    return ends


def _count_said(messages: Sequence[Message]) -> int:
    """Count the messages that have a role. The others are our own remarks."""
    return len([message for message in messages if message.role is not None])


def _first_and_last(messages: list[Message], most: int) -> list[Message]:
    """Keep at most that many messages: a few from the start, and the rest from the end."""
    if len(messages) <= most:
        return messages
    first = max(most // 4, 2)
    left_out = messages[first : first - most]
    said = _count_said(left_out)
    what = count(said, "message") if said else count(len(left_out), "remark")
    return [*messages[:first], Message(None, f"{what} left out here."), *messages[first - most :]]


def filled(fields: Json) -> Json:
    """Return the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def as_written(value: Any) -> str:
    """Return a string as it is, and any other value as JSON, since a browser would round a long number."""
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def _worst_first(each: CaseScore) -> tuple[bool, bool, float]:
    """Held-out cases come before the others, and scored ones before the rest."""
    return each.case.split.role != "held-out", each.score is None, -(each.score or 0)


def _has_evidence(run: RunOnSplit, case: Case) -> bool:
    if case.spec.context:
        return True
    return len(case.lookups) > 0 and len(baselines.lookups_read(run, case)) > 0
