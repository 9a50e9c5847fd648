"""Running an agent, so that every case ends with a prediction or a recorded failure.

For each split that `plan.py` chooses:

1. Start or resume the run, in place of any other version of it that is still open. All that can be refused is
   refused here, before anything is recorded.
2. Ask the agent about the cases that are left (`execution.py`), and record each attempt (`recording.py`).
3. Close the run if no case is left.
"""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from statistics import fmean

from ledger.agents.base import Agent, Turn
from ledger.agents.briefs import in_cutoff_order
from ledger.checks.agents import cases_named
from ledger.evidence.sets import note_unused_sets, require_known_set, warn_of_gaps
from ledger.evidence.source import ConfiguredSource
from ledger.kernel import events as ev
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.rules.primary import cannot_be_primary
from ledger.kernel.state import Case, RunOnSplit, Split, State
from ledger.kernel.text import count, listed, some
from ledger.results import Notes, Result, zero_counts
from ledger.runner import recording, reuse, versions
from ledger.runner.execution import AttemptSummary, CaseRunner, RunContext, StartedRun
from ledger.runner.journal import Recovery
from ledger.runner.plan import PlannedSplit, RunPlan, plan_run
from ledger.runner.recording import RunRequest
from ledger.stopping import BudgetSpent
from ledger.store import advice, index
from ledger.store.index import Scope
from ledger.store.locks import RunLock, remove_abandoned_scratch
from ledger.store.session import Session, decoded
from ledger.store.workspace import Workspace


def run_agent(workspace: Workspace, request: RunRequest, agent: Agent, context: RunContext) -> Result:
    counts = zero_counts("committed", "failed", "skipped", "remaining")
    runs: list[RunOnSplit] = []
    remove_abandoned_scratch()
    with Session(workspace, detail=not agent.is_baseline) as session, closing(agent):
        run_plan = plan_run(session, request, context.settings.split, context.settings.limit)
        summary = AttemptSummary(request.name, session.notes)
        is_cut_short = False  # by the budget
        for planned in run_plan.splits:
            if runs and context.stop.is_set:
                planned = planned.only_started()
                is_cut_short = True
            with RunLock(workspace.path, request.name, planned.split) as lock:
                try:
                    started = _start_or_resume(session, planned, agent, context)
                except LedgerError as error:
                    if runs:
                        error.message += f' That is about "{planned.split}". {summary.kept()}'
                    raise
                counts["skipped"] += len(started.run.predictions)
                wanted = summary.committed + len(started.cases)
                CaseRunner(started, context, summary, wants_primary=planned.request.primary).run()
                is_cut_short = is_cut_short or (context.stop.is_set and summary.committed < wanted)
                run = _closed_if_done(started)
                if run.is_closed:
                    lock.remove()
            runs.append(run)
            if planned.request.primary and not run.is_primary:
                why = f'"{run.split.primary}" is' if run.split.primary else "that takes a prediction"
                session.notes.warn(f'this run is not the primary one of "{planned.split}": {why}.')

    summary.warn()
    if isinstance(context.stop.cause, BudgetSpent) and is_cut_short:
        session.notes.warn(f"stopped, since {context.stop.cause.message} {summary.kept()}")
    counts["committed"] = summary.committed
    counts["failed"] = len(summary.causes)
    if summary.reused:
        counts["reused"] = summary.reused
        session.notes.info(f"Reused model replies of {some(summary.sources)} for {count(summary.reused, 'case')}.")
    if context.sources:
        counts["requests"] = context.sources.requests_sent
    counts["remaining"] = _remaining(runs)
    _explain(runs, counts, session.notes)
    result = _result(run_plan, runs, counts, session.notes)
    result.details |= {"cost": context.spending.total, "dry_run": False}
    return result


def _closed_if_done(started: StartedRun) -> RunOnSplit:
    with started.session.transaction() as tx:
        run = tx.state.splits[started.run.split.name].runs[started.run.name]
        recording.close_if_done(tx, run)
    return run


def dry_run(workspace: Workspace, request: RunRequest, agent: Agent, context: RunContext) -> Result:
    """Report what `run_agent` would ask, or refuse as it would. Nothing is written or sent."""
    counts = zero_counts("committed", "failed", "skipped", "remaining", "requests")
    runs = []
    cases = 0
    cases_to_pay_for = 0
    may_reuse = 0
    characters = 0
    first_case = None
    messages = None
    with Session(workspace, detail=not agent.is_baseline) as session:
        run_plan = plan_run(session, request, context.settings.split, context.settings.limit)
        for planned in run_plan.splits:
            started = _start_or_resume(session, planned, agent, context)
            runs.append(started.run)
            cases += len(started.cases)
            counts["skipped"] += len(started.run.predictions)
            for case in started.cases:
                turn = Turn(started.earlier_transcripts(case), reusable=started.reusable.of_case(case.id))
                preview = agent.preview(started.brief(case), turn)
                if preview.requests == 0:
                    continue
                counts["requests"] += preview.requests
                cases_to_pay_for += 1
                if turn.reusable and preview.messages is None:  # its requests are not known until it runs
                    may_reuse += 1
                characters += preview.requests * sum(len(each["content"]) for each in preview.messages or ())
                if first_case is None:
                    first_case = case.id
                    messages = preview.messages
        estimate: float | None = 0.0
        if counts["requests"] and (for_a_case := _recorded_cost_of_a_case(session, request)) is not None:
            estimate = for_a_case * cases_to_pay_for
        elif counts["requests"]:
            for_a_request = agent.list_price(characters // counts["requests"])
            estimate = None if for_a_request is None else for_a_request * counts["requests"]
    counts["remaining"] = _remaining(runs)
    would = f"{count(counts['requests'], 'request')} about {count(cases, 'case')}"
    session.notes.info(f"A dry run: this would make {would}, not counting searches, repairs and retries.")
    if may_reuse:
        counts["may_reuse"] = may_reuse
        session.notes.info(f"It has replies for {count(may_reuse, 'case')}, and pays only for requests that differ.")
    result = _result(run_plan, runs, counts, session.notes)
    result.details |= {"cost": None, "estimate": estimate, "dry_run": True, "case": first_case, "messages": messages}
    return result


def _remaining(runs: list[RunOnSplit]) -> int:
    return sum(len(recording.left_to_ask(run)) for run in runs if not run.is_closed)


def _explain(runs: list[RunOnSplit], counts: dict[str, int], notes: Notes) -> None:
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'case')} already predicted.")
    if (remaining := counts["remaining"]) and runs[0].agent.is_entry:
        notes.info(
            f'"{runs[0].name}" is still open, with {count(remaining, "case")} to ask. '
            f"Repeating the command asks again, and `ledger close {shlex.quote(runs[0].name)}` ends it."
        )
    elif remaining:
        notes.info(
            f"The run is open, with {count(remaining, 'case')} unanswered. "
            f"Repeat the command to resume. If they cannot be answered, `ledger close {runs[0].name}` ends it for good."
        )
    if failures := sum(len(run.unanswered()) for run in runs if run.is_closed):
        notes.info(f"The run is closed, with {count(failures, 'case')} unanswered for good.")


def _result(run_plan: RunPlan, runs: list[RunOnSplit], counts: dict[str, int], notes: Notes) -> Result:
    if run_plan.closed:
        notes.info(f"Skipped {count(len(run_plan.closed), 'round')} on which the run is closed.")
    return recording.result_of(run_plan.label, [*run_plan.closed, *runs], run_plan.passed_over, counts, notes)


def _start_or_resume(session: Session, planned: PlannedSplit, agent: Agent, context: RunContext) -> StartedRun:
    request = planned.request
    session.focus(_scope(session.state, request, agent, planned.split, context.settings.reuse))
    # Before the lock, since prices are slow to load.
    lacks_a_price = context.budget is not None and not agent.has_price()
    named = _held_out_cases_named(agent, session.state.splits[planned.split])
    recovery = Recovery(session)
    with session.transaction() as tx:
        split = tx.state.splits[planned.split]
        is_resumed = request.name in split.runs
        if not is_resumed:
            agent.check_settings()
        if request.name not in tx.state.runs:
            if not session.workspace.is_rehearsal:  # where the set is yet to be fetched
                require_known_set(session.store, request.evidence)
            if request.version_of is not None:
                _explain_the_version(tx.state, request, agent, session.notes)
            if not context.sources:
                note_unused_sets(session.notes, split, request.evidence)
        agent.prepare(tx.state, split)
        if lacks_a_price and _recorded_cost_of_a_case(session, request) is None:
            raise InputError(
                "the price of this agent's answers is not known, so --max-cost could not be enforced. Drop it, or "
                "run this agent in a command without it. If its answers report their cost, first run it with --limit 1."
            )
        if not is_resumed or not split.runs[request.name].is_closed:
            for other in versions.to_abandon(tx.state, request):
                if not context.settings.dry_run:
                    recovery.record(tx, other)
                recording.close(tx, other, abandon=True)
                session.notes.info(f"Abandoned {other}, which was still open.")
        # On a split that is given away, the rules speak instead, and ask for the flag.
        if not agent.can_be_blind(split) and split.given_away_count == 0:
            request = replace(request, unblinded=True)
        if named and agent.pins.is_entry:  # for the readers of a copy that withholds it
            request = replace(request, meta=request.meta | {"named_cases": len(named)})
        run = recording.begin(tx, request, split, recording.evaluation_mode(request, split))
        agent.adopt_pins(run.agent)
        context.sources.name_as_pinned(run.agent)
        if is_resumed and not context.settings.dry_run:
            recovery.record(tx, run)
        agent.go_on_from(tx.state, run)
        todo = [] if run.is_closed else _todo(run, planned.limit)
        if is_resumed and todo:
            recording.resume(tx, request, planned.split)
        if request.primary and not run.is_primary:
            if finding := cannot_be_primary(run):
                raise advice.refusal(finding, ev.Nominated)
            # The choice is for good, so it waits for an answer: a mistyped model must not use it up.
            if run.predictions or not todo:
                recording.nominate(tx, run)
        sources = []
        if agent.is_model and not run.agent.is_entry:
            sources = reuse.sources_for(tx.state, run, context.settings.reuse, session.notes)
        reusable = reuse.ReusableReplies(session.store, tx.state, sources)
        if context.settings.dry_run:
            if not session.workspace.is_rehearsal:  # whose later steps may need this run
                tx.discard()
        else:
            agent.connect()
            for configured in context.sources if todo else ():
                if not _has_searched(tx.state, configured):
                    configured.source.prepare()
        transcripts = _transcripts(tx.state, run)
    recovery.finish()

    looks_up_everything = context.sources and not any(case.briefed(request.evidence) for case in split.cases)
    if not agent.is_baseline and request.evidence and not session.workspace.is_rehearsal and not looks_up_everything:
        warn_of_gaps(session.notes, todo, request.evidence, run)
    if run.agent.memory and todo and not is_resumed and not session.workspace.is_rehearsal:
        parts = session.state.runs[run.name].splits
        if still_open := [name for name, part in parts.items() if not part.is_closed and name != planned.split]:
            session.notes.warn(
                f'"{run.name}" is still open on {some(still_open)}, so its memory lacks some cases there.'
            )
    if named:
        names = count(len(named), "held-out case")
        session.notes.warn(
            f'the files or the config of "{run.name}" name {names}. Its scores will fail `ledger verify`.'
        )
    for configured in context.sources if todo else ():
        configured.source.add_notes(session.notes, [case.spec.cutoff for case in todo])
    agent.add_notes(session.notes)
    session.notes.announce()
    return StartedRun(session, agent, run, todo, transcripts, reusable)


def _held_out_cases_named(agent: Agent, split: Split) -> list[Case]:
    if agent.stored is None or split.role != "held-out":
        return []
    return cases_named(agent.pins, agent.stored, split.cases)


def _explain_the_version(state: State, request: RunRequest, agent: Agent, notes: Notes) -> None:
    last = versions.other_versions(state, request)[-1]
    changes = listed(recording.differences_from(state, last, request))
    why = f'It differs from "{last.name}" in {changes}.' if changes else f'"{last.name}" was abandoned.'
    notes.info(f'"{request.version_of}" runs as "{request.name}". {why}')
    if not agent.is_model and any(part.names_a_model for part in last.splits.values()):
        notes.warn("its model calls are not recorded, so each version pays for them again. --gateway records them.")


def _scope(state: State, request: RunRequest, agent: Agent, split: str, reused: Sequence[str]) -> Scope:
    """Choose the events to load. A base rate needs every case, as a train split may yet be declared."""
    left_open = versions.to_abandon(state, request)
    others = versions.other_versions(state, request)
    runs = [request.name, *agent.reads_runs, *(part.name for part in left_open)]
    runs += [run.name for run in (others if agent.is_model else others[-1:])]
    runs += [run.name for run in reuse.named_runs(state, reused)]
    splits = [split, *(part.split.name for part in left_open)]
    if request.agent.memory and request.name in state.runs:
        splits += state.runs[request.name].splits
    return Scope(splits=splits, every_case=agent.reads_training, evidence=not agent.is_baseline, runs=runs)


def _recorded_cost_of_a_case(session: Session, request: RunRequest) -> float | None:
    """Return the mean cost of the run's answers, or else of those of its latest version with the same model and config.

    A server or an agent that reports its own cost shows that with its first answer, on any split.
    """
    names = [request.name]
    for run in reversed(versions.other_versions(session.state, request)):
        if run.agent.name == request.agent.name and run.agent.config == request.agent.config:
            names.append(run.name)
    for name in names:
        costs = []
        for _, event in decoded(index.answers(session.store, name)):
            data = event["data"]
            is_paid_for = isinstance(data, ev.Committed) and data.run == name and not data.reused
            if is_paid_for and data.usage is not None and "cost" in data.usage:
                costs.append(data.usage["cost"])
        if costs:
            return fmean(costs)
    return None


def _has_searched(state: State, configured: ConfiguredSource) -> bool:
    """If so, the record may serve every search, and then the source needs no key."""
    name = configured.source.name
    return any(search.settings.source == name for case in state.cases.values() for search in case.lookups)


def _todo(run: RunOnSplit, limit: int | None) -> list[Case]:
    """Return the cases to ask about. `limit` takes untried cases first."""
    cases = in_cutoff_order(recording.left_to_ask(run))
    if limit is None:
        return cases
    untried_first = sorted(cases, key=lambda case: case.id in run.failed_at)
    return in_cutoff_order(untried_first[:limit])


def _transcripts(state: State, run: RunOnSplit) -> dict[str, list[str]]:
    """An entry goes on only from where it was stopped. Else it could fail on purpose, to get its replies in no time."""
    by_case = defaultdict(list)
    for _, data in state.kept(ev.Failed):
        if data.run == run.name and data.transcript and (data.cause == "interrupted" or not run.agent.is_entry):
            by_case[data.case].append(data.transcript)
    return by_case
