"""`ledger run` and `ledger close`. A run is set up here, from its settings, and carried out by `runner`."""

import os
import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ledger.agents.base import Agent, Failure, config_is_ignored
from ledger.agents.specs import agent_for
from ledger.evidence.source import Sources
from ledger.evidence.sources.choose import open_sources
from ledger.evidence.sources.local import LocalFiles
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.kernel.state import DEFAULT_SET, NO_EVIDENCE, Run, State
from ledger.kernel.text import some
from ledger.results import Result, zero_counts
from ledger.runner import recording
from ledger.runner.cluster import connect
from ledger.runner.execution import RunContext
from ledger.runner.journal import Recovery
from ledger.runner.pins import Pinned
from ledger.runner.recording import RunRequest
from ledger.runner.run import dry_run, run_agent
from ledger.runner.versions import as_version
from ledger.settings.runs import AGENT_TIMEOUT, CloseSettings, RunSettings
from ledger.stopping import Stop
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import current_version, is_pattern, run_named, splits_matching

if TYPE_CHECKING:
    from ledger.sandbox.agent import SharedByAgents


@dataclass
class SharedByRuns:
    """What the runs of one command have in common."""

    files: LocalFiles | None = None

    @cached_property
    def agents(self) -> "SharedByAgents":
        from ledger.sandbox.agent import SharedByAgents

        return SharedByAgents()


class PreparedRun(NamedTuple):
    request: RunRequest
    agent: Agent
    context: RunContext

    def carry_out(self, workspace: Workspace) -> Result:
        self.context.sources.load()
        if self.context.settings.dry_run:
            return dry_run(workspace, self.request, self.agent, self.context)
        return run_agent(workspace, self.request, self.agent, self.context)


def run(workspace: Workspace, settings: RunSettings) -> Result:
    budget = None if settings.is_entry else settings.max_cost  # an entry keeps to its own, and is not stopped by it
    with prepare(workspace, settings, SharedByRuns(), budget) as prepared:
        # In a study file it would go on the record instead, since there it must not stop the others.
        if (defect := prepared.agent.defect) is not None:
            raise _refusal_of_a_broken_entry(defect)
        with Session(workspace, writable=False) as session:
            splits = splits_matching(session.state, settings.split)
            is_tuning = all(split.role != "held-out" for split in splits)
            request = as_version(session, prepared.request, may_be_new=is_tuning)
        return prepared._replace(request=request).carry_out(workspace)


def _refusal_of_a_broken_entry(defect: Failure) -> LedgerError:
    message = f"the entry cannot start, and nothing is recorded: {defect.message.rstrip('.'):.2000}."
    return Unavailable(Code.NO_SERVICE, message) if defect.cause == "service" else InputError(message)


@contextmanager
def prepare(
    workspace: Workspace, settings: RunSettings, shared: SharedByRuns, budget: float | None
) -> Iterator[PreparedRun]:
    """Load the agent and open its source. Both are there inside the block. The run's version is yet to be chosen.

    The run stops once it has spent `budget`.
    """
    with Session(workspace, writable=False) as session:
        earlier = session.state.runs.get(current_version(session.state, settings.name))
        pinned = Pinned.of(session.state, earlier) if earlier and settings.uses_gateway else None
    hidden = workspace.copy_of or workspace  # the ledger that the agent must not reach
    stop = Stop()
    with ExitStack() as stack:
        if settings.uses_gateway:
            from ledger.sandbox.agent import OwnAgent  # httpx is slow to load
            from ledger.sandbox.contest import EntryAgent

            kind = EntryAgent if settings.is_entry else OwnAgent
            agent: Agent = kind(settings, hidden, stop, stack, earlier=pinned, shared=shared.agents)
        else:
            agent = agent_for(settings, hidden, stop, stack)
        _check_agent(agent, settings, earlier)

        pins = replace(agent.pins, memory=settings.memory)
        sources = Sources()
        if (search := settings.search) is not None:
            settings = replace(settings, max_searches=agent.allow_searches(settings.max_searches))
            sources = stack.enter_context(closing(open_sources(search, shared.files)))
            pins = replace(pins, settings=(pins.settings or {}) | sources.pins(settings.max_searches))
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
            prompt_file=None if settings.prompt is None else os.fspath(settings.prompt),
        )
        yield PreparedRun(request, agent, RunContext(settings, stop, sources, cluster, budget))


def _check_agent(agent: Agent, settings: RunSettings, earlier: Run | None) -> None:
    """Refuse the settings that turn out not to suit this agent, now that it is loaded."""
    # A run that has begun pins its config and its evidence set, and needs them to go on.
    has_new_config = settings.config and (earlier is None or earlier.agent.config != settings.config)
    has_new_evidence = earlier is None or earlier.evidence != settings.evidence
    if has_new_config and agent.ignores_config:
        raise config_is_ignored(agent.pins.name)
    if agent.is_baseline:
        unused = {
            "--config": has_new_config,
            "--evidence": has_new_evidence and settings.evidence not in (None, NO_EVIDENCE),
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
    counts = zero_counts("closed", "failed", "skipped")
    skipped = []
    with Session(workspace) as session, session.locked():
        name = _version_to_close(run_named(session.state, settings.name)).name
        splits = _splits_to_close(session.state, session.state.runs[name], settings.split)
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
    return Result(counts, details={"run": name}, notes=session.notes.texts())


def _version_to_close(run: Run) -> Run:
    """A first name stands for the version that is still open, of which there is at most one."""
    for version in run.versions if run.version_of is None else ():
        if not all(part.is_closed for part in version.splits.values()):
            return version
    return run


def _splits_to_close(state: State, run: Run, split: str | None) -> list[str]:
    """Choose the split that is named, else those that match on which the run is open. Failing those, all that match."""
    names = list(run.splits) if split is None else [split]
    if is_pattern(state, split):
        names = [each.name for each in splits_matching(state, split)]
    covered = [name for name in names if name in run.splits]
    if not covered:
        raise InputError(f'run "{run.name}" has not taken on "{split}", only {some(run.splits, 20)}.')
    return [name for name in covered if not run.splits[name].is_closed] or covered
