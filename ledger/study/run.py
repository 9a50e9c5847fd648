"""`ledger run` and `ledger close`. A run is set up here, from its settings, and carried out by `runner`."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from ledger.agents.base import Agent
from ledger.agents.specs import agent_for
from ledger.evidence.sources import choose as sources
from ledger.kernel import events as ev
from ledger.kernel.errors import InputError
from ledger.kernel.state import DEFAULT_SET, NO_EVIDENCE, Run, State
from ledger.kernel.text import some
from ledger.results import Result, zero_counts
from ledger.runner import recording
from ledger.runner.cluster import connect
from ledger.runner.execution import RunContext
from ledger.runner.journal import Recovery
from ledger.runner.recording import RunRequest
from ledger.runner.run import dry_run, run_agent
from ledger.settings.runs import AGENT_TIMEOUT, CloseSettings, RunSettings
from ledger.stopping import Stop
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import is_pattern, run_named, splits_matching


def run(workspace: Workspace, settings: RunSettings) -> Result:
    with Session(workspace, writable=False) as session:
        earlier = session.state.runs.get(settings.name)
    stop = Stop()
    with ExitStack() as stack:
        if settings.uses_gateway:
            from ledger.sandbox.agent import GatewayAgent  # httpx is slow to load

            agent: Agent = GatewayAgent(settings, workspace, stop, stack, earlier=earlier.agent if earlier else None)
        else:
            agent = agent_for(settings, workspace, stop, stack)
        _check_agent(agent, settings, is_new=earlier is None)

        pins = agent.pins
        source = None
        if (search := settings.search) is not None:
            settings = replace(settings, max_searches=agent.allow_searches(settings.max_searches))
            source = sources.open_source(search)
            stack.callback(source.source.close)
            source.source.load()
            pins = replace(pins, settings=(pins.settings or {}) | source.pins(settings.max_searches))
        cluster = None
        if settings.cluster and not settings.dry_run:
            cluster = stack.enter_context(connect(settings.cluster, agent.timeout))
            settings = replace(settings, concurrency=settings.concurrency or cluster.concurrency)

        request = replace(
            RunRequest.of(settings, pins),
            evidence=settings.evidence or (None if agent.is_baseline else DEFAULT_SET),
            meta=(agent.meta or {}) | {"concurrency": settings.concurrency},
            stored=agent.stored,
            files=agent.paths,
        )
        context = RunContext(settings, stop, source, cluster)
        if settings.dry_run:
            return dry_run(workspace, request, agent, context)
        return run_agent(workspace, request, agent, context)


def _check_agent(agent: Agent, settings: RunSettings, *, is_new: bool) -> None:
    """Refuse the settings that turn out not to suit this agent, now that it is loaded."""
    if is_new and settings.config and agent.ignores_config:
        raise InputError(f"{agent.pins.name} has no parameter `config`, so --config would have no effect. Add one.")
    if agent.is_baseline:
        # A run that has begun pins its config and its evidence set, and needs them to go on.
        unused = {
            "--config": is_new and settings.config,
            "--evidence": is_new and settings.evidence not in (None, NO_EVIDENCE),
            "--timeout": settings.timeout != AGENT_TIMEOUT,
            "--cluster or an executor": settings.is_remote,
        }
        for flag, is_given in unused.items():
            if is_given:
                raise InputError(
                    f"{flag} has no effect on {settings.agent}, which is worked out from the ledger. Drop it."
                )
    if isinstance(settings.executor, ProcessPoolExecutor):
        try:
            pickle.dumps(agent)
        except Exception as error:  # otherwise every case would be recorded as lost
            advice = "Define it at the top level of a module, or name it as FILE.py:FUNCTION."
            raise InputError(f"the agent cannot be sent to another process: {error}. {advice}") from None


def close(workspace: Workspace, settings: CloseSettings) -> Result:
    name = settings.name
    counts = zero_counts("closed", "failed", "skipped")
    skipped = []
    with Session(workspace) as session, session.locked():
        splits = _splits_to_close(session.state, run_named(session.state, name), settings.split)
        recovery = Recovery(session)
        still_open = [each for each in splits if not session.state.runs[name].splits[each].is_closed]
        with session.writing(session.focus(Scope(splits=still_open, runs=[name]))) as tx:
            tx.require(ev.Closed)
            for split_name in splits:
                run = tx.state.runs[name].splits[split_name]
                # To abandon a run that was closed in earnest is no repeat, and the rules refuse it.
                if run.is_closed and (run.is_abandoned or not settings.abandon):
                    counts["skipped"] += 1
                    skipped.append(split_name)
                else:
                    recovery.record(tx, run)
                    counts["failed"] += recording.close(tx, run, abandon=settings.abandon)
                    counts["closed"] += 1
        recovery.finish()
    if skipped:
        session.notes.info(f'Skipped run "{name}" on {some(skipped)}: it is already closed.')
    return Result(counts, notes=session.notes.texts())


def _splits_to_close(state: State, run: Run, split: str | None) -> list[str]:
    """Choose the split that is named, else those that match on which the run is open. Failing those, all that match."""
    names = list(run.splits) if split is None else [split]
    if is_pattern(state, split):
        names = [each.name for each in splits_matching(state, split)]
    covered = [name for name in names if name in run.splits]
    if not covered:
        raise InputError(f'run "{run.name}" has not taken on "{split}", only {some(run.splits, 20)}.')
    return [name for name in covered if not run.splits[name].is_closed] or covered
