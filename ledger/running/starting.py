"""Starting or resuming an agent's run. All that can be refused is refused here, before anything is recorded."""

from collections import defaultdict
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.rules.runs import cannot_be_primary
from ledger.core.state import Case, RunOnSplit, State
from ledger.errors import InputError
from ledger.running import recording
from ledger.running.agent import Agent, Transcript
from ledger.running.briefs import Brief, brief_of, in_cutoff_order
from ledger.running.evidence_sets import note_unused_sets, require_known_set, warn_of_gaps
from ledger.running.journal import Recovery
from ledger.running.limits import Stop
from ledger.running.recording import RunRequest
from ledger.running.sources import Searching
from ledger.text import count
from ledger.verify.caveats.bundles import cases_named
from ledger.writer import advice, lookup
from ledger.writer.lookup import Scope
from ledger.writer.session import Session, decoded


class Cluster(Protocol):
    def check(self, stop: Stop) -> None:
        """Stop the command if no answer can come any more."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    stop: Stop
    limit: int | None
    concurrency: int | None
    max_cost: float | None
    executor: Executor | None
    cluster: Cluster | None  # that is behind the executor
    searching: Searching | None
    max_searches: int | None


class Begun(NamedTuple):
    """A run, and the cases to ask its agent about now."""

    session: Session
    agent: Agent
    run: RunOnSplit
    cases: list[Case]
    transcripts: dict[str, list[str]]  # for each case that has failed, the hashes of its transcripts

    def brief(self, case: Case) -> Brief:
        return brief_of(self.session.store, case, [] if self.agent.is_baseline else self.run.briefed(case))

    def earlier_transcripts(self, case: Case) -> list[Transcript]:
        if not self.agent.is_model:
            return []
        return [jsontext.loads(self.session.store.blob(name)) for name in self.transcripts.get(case.id, [])]


def start_or_resume(
    session: Session, request: RunRequest, agent: Agent, split_name: str, load: Workload, *, is_dry_run: bool
) -> Begun:
    session.focus(_scope(request, agent, split_name))
    lacks_a_price = (
        load.max_cost is not None and not agent.has_price()
    )  # before the lock, since prices are slow to load
    recovery = Recovery(session)
    with session.transaction() as tx:
        split = tx.state.splits[split_name]
        is_resumed = request.name in split.runs
        if not is_resumed:
            agent.check_settings()
        if request.name not in tx.state.runs:
            require_known_set(session.store, request.evidence)
            if not load.searching:
                note_unused_sets(session.notes, split, request.evidence)
        agent.prepare(tx.state, split)
        if lacks_a_price:
            _require_a_known_cost(session, request.name)
        # On a split that is given away, the rules speak instead, and ask for the flag.
        if not agent.can_be_blind(split) and split.given_away_count == 0:
            request = replace(request, unblinded=True)
        run = recording.begin(tx, request, split, recording.evaluation_mode(request, split))
        agent.keep_to(run.agent)
        if load.searching:
            load.searching.name_as_pinned(run.agent)
        if is_resumed and not is_dry_run:
            recovery.record(tx, run)
        todo = [] if run.is_closed else _todo(run, load.limit)
        if is_resumed and todo:
            recording.resume(tx, request, split_name)
        if request.primary and not run.is_primary:
            if finding := cannot_be_primary(run):
                raise advice.refusal(finding, ev.Nominated)
            # The choice is for good, so it waits for an answer: a mistyped model must not use it up.
            if run.predictions or not todo:
                recording.nominate(tx, run)
        if is_dry_run:
            tx.discard()
        else:
            agent.connect()
            if load.searching and todo and not _has_searched(tx.state, load.searching):
                load.searching.source.prepare()
        transcripts = _transcripts(tx.state, request.name)
    recovery.finish()

    if not agent.is_baseline and request.evidence:
        warn_of_gaps(session.notes, todo, request.evidence, run)
    if (
        agent.stored is not None
        and split.role == "held-out"
        and (named := cases_named(run.agent, agent.stored, split.cases))
    ):
        names = count(len(named), "held-out case")
        session.notes.warn(f"the agent's files or its config name {names}. Every score of this run will say so.")
    agent.add_notes(session.notes)
    session.notes.announce()
    return Begun(session, agent, run, todo, transcripts)


def _scope(request: RunRequest, agent: Agent, split: str) -> Scope:
    """For a base rate it takes every case, since a train split may yet be declared before the run starts."""
    runs = [request.name, *agent.reads_runs]
    return Scope(splits=[split], every_case=agent.reads_training, evidence=not agent.is_baseline, runs=runs)


def _require_a_known_cost(session: Session, run: str) -> None:
    """A server or an agent that reports its own cost shows that with its first answer, on any split."""
    for _, event in decoded(lookup.answers(session.store, run)):
        data = event["data"]
        if isinstance(data, ev.Committed) and data.run == run and data.usage is not None and "cost" in data.usage:
            return
    raise InputError(
        "the price of this agent's answers is not known, so --max-cost could not be kept to. Drop it. "
        "If its answers report their cost, first run it with --limit 1."
    )


def _has_searched(state: State, searching: Searching) -> bool:
    """If so, the record may serve every search, and then the source needs no key."""
    name = searching.source.name
    return any(search.settings.source == name for case in state.cases.values() for search in case.searches)


def _todo(run: RunOnSplit, limit: int | None) -> list[Case]:
    """`limit` takes untried cases first."""
    cases = in_cutoff_order(recording.left_to_ask(run))
    if limit is None:
        return cases
    untried_first = sorted(cases, key=lambda case: case.id in run.failed_at)
    return in_cutoff_order(untried_first[:limit])


def _transcripts(state: State, run: str) -> dict[str, list[str]]:
    by_case = defaultdict(list)
    for _, data in state.kept(ev.Failed):
        if data.run == run and data.transcript:
            by_case[data.case].append(data.transcript)
    return by_case
