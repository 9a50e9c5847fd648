"""Running an agent over a split, so that every case ends with a prediction or a recorded failure."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from ledger import jsontext
from ledger.core import events as ev
from ledger.core import rules
from ledger.core.state import Case, Split, State, Stint
from ledger.errors import InputError, LedgerError, RuleBroken, count, some
from ledger.workflow import runs
from ledger.workflow.briefs import Brief, answer_fields, brief_of, gaps, in_cutoff_order
from ledger.workflow.evidence import Finder, OwnSearches
from ledger.workflow.lookup import Scope
from ledger.workflow.presence import alone
from ledger.workflow.pump import Pump
from ledger.workflow.redact import Redactor
from ledger.workflow.result import Result, announce, counting
from ledger.workflow.session import Session, Transaction, decoded, split_named
from ledger.workflow.site import Site
from ledger.workflow.sources import BudgetSpent, Searching

MAX_RATIONALE = 20_000  # characters in the event; a longer one is whole in the transcript


@dataclass
class Answer:
    """The fields of `prediction.committed`, or of `prediction.failed` if they hold a `cause`."""

    fields: dict[str, Any]
    transcript: dict[str, Any] = field(default_factory=dict)


def failure(cause: str, message: str, transcript: dict[str, Any] | None = None, **fields: Any) -> Answer:
    return Answer({"cause": cause, "message": message, **fields}, transcript or {})


def checked(brief: Brief, value: Any, transcript: dict[str, Any] | None = None) -> Answer:
    try:
        return Answer(answer_fields(brief, value), transcript or {})
    except ValueError as error:
        return failure("invalid", str(error), transcript)


class Agent:
    """An agent reports its failures as answers. It raises only to stop the run, as for a bad key."""

    pins: ev.Agent
    meta: dict[str, Any] | None = None
    concurrency = 1
    timeout: float | None = None  # for the runner to enforce, where the agent cannot
    baseline = False  # a baseline reads the ledger, not the evidence, and so runs in the caller's process
    can_search = False
    keeps_work = False  # whether `answer` wants the transcript of the case's last failure
    reads_training = False
    reads_runs: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def prepare(self, state: State, split: Split) -> bool:
        """Raise if it cannot take on the split. Returns whether its answers can be blind."""
        return True

    def answer(self, brief: Brief, earlier: Any = None) -> Answer:
        raise NotImplementedError

    def unfinished(self) -> dict[str, Answer]:
        """At an interrupt, failures that keep what has been paid for in the cases under way."""
        return {}

    def close(self) -> None:
        """Stop whatever it still has running."""


@dataclass(frozen=True)
class Workload:
    limit: int | None = None
    concurrency: int | None = None
    executor: Executor | None = None
    searching: Searching | None = None
    max_searches: int | None = None


def run(site: Site, entrant: runs.Entrant, agent: Agent, split_name: str | None, load: Workload) -> Result:
    result = counting("committed", "failed", "skipped", "remaining")
    with Session(site, detail=not agent.baseline) as session, ExitStack() as stack:
        name = split_named(session.state, split_name).name
        presence = stack.enter_context(alone(site.path, entrant.name, name))
        training = [s.name for s in session.state.splits.values() if s.role == "train" and agent.reads_training]
        session.focus(
            Scope(splits=[name, *training], evidence=not agent.baseline, runs=[entrant.name, *agent.reads_runs])
        )
        with session.transaction() as tx:
            resumed = tx.state.stint(entrant.name, name)
            if not resumed and not load.searching and not agent.baseline:
                result.notes += _other_sets(tx.state.splits[name], entrant.evidence)
            if not agent.prepare(tx.state, tx.state.splits[name]) and not tx.state.splits[name].exposed:
                entrant = replace(entrant, unblinded=True)
            stint = runs.begin(tx, entrant, tx.state.splits[name])
            todo = [] if stint.closed else _todo(stint, load.limit)
            if resumed and todo:
                runs.resume(tx, entrant, name)
            # The choice is for good, so it waits for an answer: a mistyped model must not use it up.
            if entrant.primary and not stint.nominated:
                rules.check_nominee(stint)
                if stint.answers or not todo:
                    runs.nominate(tx, stint)
        result.counts["skipped"] = len(stint.answers)
        if not agent.baseline and entrant.evidence:
            result.notes += gaps(todo, entrant.evidence, stint.started)
        result.notes += agent.warnings
        announce(result.notes)
        _Runner(session, stint, agent, load, result, entrant.primary).run(todo)
        with session.transaction() as tx:
            stint = tx.state.splits[name].stints[entrant.name]
            left = stint.unanswered()
            if not stint.closed and not left:
                runs.close_in(tx, stint)
        if stint.closed:
            presence.remove()
    runs.describe(stint, result)
    if entrant.primary and not stint.nominated:
        why = f'"{stint.split.primary}" is' if stint.split.primary else "that takes a prediction"
        result.notes.append(f"Warning: this run is not the primary one: {why}.")
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'case')} already predicted.")
    if not stint.closed:
        result.counts["remaining"] = len(left)
        advice = f"Repeat the command to resume, or give up on them with `ledger close {entrant.name}`."
        result.notes.append(f"The run is open, with {count(len(left), 'case')} unanswered. {advice}")
    elif left:
        result.notes.append(f"The run is closed, so its {count(len(left), 'failure')} cannot be retried.")
    return result


def _other_sets(split: Split, evidence: str | None) -> list[str]:
    """A run with no evidence may be an experiment, but a near miss of a set's name would only waste it."""
    sets = sorted({search.set for case in split.cases for search in case.searches})
    if not sets or evidence in sets:
        return []
    if close := get_close_matches(evidence or "", sets, 1):
        raise InputError(f'there is no evidence set "{evidence}". Pass --evidence {close[0]}, or fetch it first.')
    return [f"This run does not use the saved evidence in {some(sets)}, which --evidence would choose."]


def _todo(stint: Stint, limit: int | None) -> list[Case]:
    """`limit` takes untried cases first."""
    ordered = in_cutoff_order(stint.unanswered())
    if limit is None:
        return ordered
    chosen = set(sorted(ordered, key=lambda case: case.id in stint.failures)[:limit])
    return [case for case in ordered if case in chosen]


class _Runner:
    def __init__(
        self, session: Session, stint: Stint, agent: Agent, load: Workload, result: Result, primary: bool
    ) -> None:
        self.primary = primary
        self.session, self.stint, self.agent, self.load, self.result = session, stint, agent, load, result
        self.executor = None if agent.baseline else load.executor
        self.redact = Redactor()
        self.saved: set[str] = set()
        self.causes: Counter[str] = Counter()
        self.first_failure = ""
        self.futures: set[Future[Answer]] = set()
        self.searches = None
        if load.searching and stint.run.evidence:
            finder = Finder(session, load.searching, stint.run.evidence)
            self.searches = OwnSearches(finder, stint.run.name, load.max_searches)
        width = load.concurrency or (getattr(self.executor, "_max_workers", 32) if self.executor else agent.concurrency)
        self.pump = Pump(self.work, self.save, width, agent.timeout, self.overdue)

    def run(self, cases: list[Case]) -> None:
        self.total = len(cases)
        try:
            self.pump.run(cases)
        except KeyboardInterrupt:
            self.save([*self.agent.unfinished().items()])
            raise
        finally:
            self.agent.close()
            for future in list(self.futures):
                with suppress(Exception):
                    future.cancel()
        if self.causes:
            causes = ", ".join(f"{number:,} {cause}" for cause, number in self.causes.most_common())
            self.result.notes.append(f"Warning: failures were recorded ({causes}). First: {self.first_failure}")
        if self.load.searching:
            self.result.counts["requests"] = self.load.searching.meter.sent
        if self.searches and (failed := self.searches.failures):
            what = count(len(failed), "search", "searches")
            self.result.notes.append(f"Warning: the agent met a failure in {what}. First: {failed[0]}")
        if fatal := self.searches and self.searches.fatal:
            if not isinstance(fatal, BudgetSpent):
                raise fatal
            self.result.notes.append(f"Warning: stopped, since {fatal.message}")

    def work(self, case: Case) -> tuple[str, Answer | None]:
        evidence = None if self.agent.baseline else self.stint.run.evidence
        brief = brief_of(self.session.store, case, evidence, self.stint.started)
        earlier = self.last_transcript(case) if self.agent.keeps_work and case.id in self.stint.failures else None
        if self.executor:
            return case.id, self.remotely(self.executor, brief, earlier)
        answer = self.agent.answer(self.searches.attach(brief) if self.searches else brief, earlier)
        if self.searches and case.id in self.searches.hindered:
            self.pump.stop()
            if not answer.fields.get("usage"):  # what a model was paid for is always recorded
                return case.id, None  # the fault is not the agent's, so the case is left for the resume
        return case.id, answer

    def last_transcript(self, case: Case) -> Any:
        store = self.session.store
        _, event = next(decoded(store.events_at([self.stint.failures[case.id]])))
        return event["data"].transcript and jsontext.loads(store.blob(event["data"].transcript))

    def remotely(self, executor: Executor, brief: Brief, earlier: Any) -> Answer:
        try:
            future = executor.submit(self.agent.answer, brief, earlier)
            self.futures.add(future)
            try:
                return future.result()
            finally:
                self.futures.discard(future)
        except LedgerError:
            raise
        except (Exception, CancelledError) as error:
            return failure("lost", f"no answer came back from the executor: {type(error).__name__}: {error}")

    def overdue(self, case: Case) -> tuple[str, Answer | None]:
        return case.id, failure("timeout", f"no answer within {self.agent.timeout:g} s")

    def save(self, answers: list[tuple[str, Answer | None]]) -> None:
        with self.session.transaction() as tx:
            stint = tx.state.runs[self.stint.run.name].stints[self.stint.split.name]
            # Another process may be resuming the same run, or may have voided a case meanwhile.
            done = [
                (name, self.record(tx, stint, tx.state.cases[name], answer))
                for name, answer in answers
                if answer and name not in self.saved and name not in stint.answers
                if not tx.state.cases[name].voided
            ]
            if self.primary and stint.answers and not stint.nominated:
                with suppress(RuleBroken):  # these answers must be kept; `run` then says what became of it
                    rules.check_nominee(stint)
                    runs.nominate(tx, stint)
        for name, fields in done:
            self.saved.add(name)
            self.result.counts["failed" if "cause" in fields else "committed"] += 1
            if "cause" in fields:
                self.causes[fields["cause"]] += 1
                self.first_failure = self.first_failure or f'"{name}": {fields["message"]:.300}'
        self.session.site.report("Running", len(self.saved), self.total)

    def record(self, tx: Transaction, stint: Stint, case: Case, answer: Answer) -> dict[str, Any]:
        # The prediction itself is left as it is: an option's name must still match.
        fields = {k: v if k in ("probabilities", "samples") else self.redact.value(v) for k, v in answer.fields.items()}
        transcript = dict(answer.transcript)
        for name in ("rationale", "message"):
            if len(fields.get(name) or "") > MAX_RATIONALE:
                transcript[name], fields[name] = fields[name], fields[name][:MAX_RATIONALE] + "…"
        try:
            if transcript:
                fields["transcript"] = tx.blob(jsontext.dumps(self.redact.value(transcript)))
            if "cause" in fields:
                tx.add(ev.Failed, case=case.id, run=stint.run.name, **fields)
            else:
                runs.commit(tx, stint, case, fields)
        except InputError as error:  # too large to store
            return self.record(tx, stint, case, failure("invalid", error.message))
        return fields
