"""What `run` and `predict` are told about a run, whoever makes its predictions.

Running an agent, and closing a run.
"""

import calendar
import pickle
import re
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from ledger.agents.base import Agent
from ledger.agents.choose import agent_for
from ledger.agents.options import DEFAULT_TIMEOUT, AgentSpec, given_flags
from ledger.evidence.options import Search
from ledger.evidence.sources import choose as sources
from ledger.kernel import events as ev
from ledger.kernel.errors import InputError, at_least, whole
from ledger.kernel.fields import AgentPins
from ledger.kernel.state import DEFAULT_SET, NO_EVIDENCE, Run, State
from ledger.kernel.text import some
from ledger.results import Result, zero_counts
from ledger.runner import recording
from ledger.runner.asking import Workload
from ledger.runner.cluster import connect
from ledger.runner.journal import Recovery
from ledger.runner.recording import RunRequest
from ledger.runner.run import dry_run, run_agent
from ledger.stopping import Stop
from ledger.store.lookup import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import is_pattern, run_named, splits_matching
from ledger.verdict.policy import iso_day


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    name: str
    split: str | None
    evidence: str | None
    config: dict[str, Any] | None
    unblinded: bool
    primary: bool
    trained_by: str | None
    knowledge_cutoff: date | str | None

    def request(self, agent: AgentPins) -> RunRequest:
        """For an agent that has pinned what it knows of itself."""
        pins = replace(agent, trained_by=self.trained_by, knowledge_cutoff=_last_day(self.knowledge_cutoff))
        return RunRequest(self.name, pins, self.evidence, self.unblinded, self.primary)


def _last_day(cutoff: date | str | None) -> str | None:
    """A year or a month counts up to its last day."""
    if cutoff is None:
        return None
    match = re.fullmatch(r"(?P<year>[1-9]\d{3})(?:-(?P<month>0[1-9]|1[0-2]))?", str(cutoff))
    if match is None:
        return iso_day(cutoff, "--knowledge-cutoff")
    year, month = int(match["year"]), int(match["month"] or 12)
    _, days = calendar.monthrange(year, month)
    return date(year, month, days).isoformat()


def run(
    workspace: Workspace,
    options: RunOptions,
    spec: AgentSpec,
    *,
    source: Search | str | None,
    max_searches: int | None,
    limit: int | None,
    concurrency: int | None,
    executor: Executor | None,
    cluster: str | None,
    max_cost: float | None,
    is_dry_run: bool,
) -> Result:
    limit = whole("limit", limit, least=0)
    max_searches = whole("max_searches", max_searches, least=0)
    concurrency = whole("concurrency", concurrency, least=1)
    at_least(0, max_cost=max_cost)
    if max_searches is not None and source is None:
        raise InputError("--max-searches needs somewhere to search. Pass --source.")
    if len([given for given in (source, executor, cluster) if given is not None]) > 1:
        raise InputError("workers get briefs only, and cannot search. Use one of source, executor and cluster.")
    is_remote = executor is not None or cluster is not None
    _check_isolation(spec, is_remote=is_remote)

    with Session(workspace, writable=False) as session:
        earlier = session.state.runs.get(options.name)
    stop = Stop()
    with ExitStack() as stack:
        config = recording.pinned_config(options.config)
        if spec.gateway:
            from ledger.sandbox.agent import GatewayAgent  # httpx is slow to load

            agent: Agent = GatewayAgent(
                spec,
                config,
                workspace,
                stop,
                stack,
                can_search=source is not None,
                earlier=earlier.agent if earlier else None,
            )
        else:
            agent = agent_for(spec, config, workspace, stop, stack)
        if config and agent.ignores_config and earlier is None:
            raise InputError(f"{agent.pins.name} has no parameter `config`, so --config would have no effect. Add one.")
        if agent.is_baseline:
            _check_baseline(options, spec, is_new=earlier is None, is_remote=is_remote)
        if executor is not None:
            _check_executor(executor, agent)
        pins = agent.pins
        searching = None
        if source is not None:
            max_searches = agent.allow_searches(max_searches)
            searching = sources.searching(source)
            stack.callback(searching.source.close)
            searching.source.load()
            pins = replace(pins, settings=(pins.settings or {}) | searching.pins(max_searches))
        dask = None
        if cluster and not is_dry_run:
            dask = stack.enter_context(connect(cluster, agent.timeout))
            executor = dask.executor
            concurrency = concurrency or dask.width

        request = replace(
            options.request(pins),
            evidence=options.evidence or (None if agent.is_baseline else DEFAULT_SET),
            meta=(agent.meta or {}) | {"concurrency": concurrency},
            stored=agent.stored,
            files=agent.paths,
        )
        load = Workload(
            stop=stop,
            limit=limit,
            concurrency=concurrency,
            max_cost=max_cost,
            executor=executor,
            cluster=dask,
            searching=searching,
            max_searches=max_searches,
        )
        if is_dry_run:
            return dry_run(workspace, request, agent, options.split, load)
        return run_agent(workspace, request, agent, options.split, load)


def _check_isolation(spec: AgentSpec, *, is_remote: bool) -> None:
    if not spec.sandbox and (flags := given_flags(spec.for_sandbox)):
        raise InputError(f"{flags[0]} is for the sandbox. Pass --sandbox too.")
    if not spec.gateway:
        if spec.max_calls is not None:
            raise InputError("--max-calls counts the calls through the gateway. Pass --gateway or --sandbox too.")
        return
    if is_remote:
        raise InputError("the gateway and its cases run on this machine. Drop the executor or the cluster.")
    if flags := given_flags(replace(spec.for_model, retries=None, rate=None)):
        advice = "The gateway forwards to OPENAI_BASE_URL and ANTHROPIC_BASE_URL, and the agent chooses the rest."
        raise InputError(f"{flags[0]} is only for openai:MODEL agents, which need no gateway. {advice}")


def _check_baseline(options: RunOptions, spec: AgentSpec, *, is_new: bool, is_remote: bool) -> None:
    """A run that has begun pins its config and its evidence set, and needs them to go on."""
    unused = {
        "--config": is_new and options.config,
        "--evidence": is_new and options.evidence not in (None, NO_EVIDENCE),
        "--timeout": spec.timeout != DEFAULT_TIMEOUT,
        "--cluster or an executor": is_remote,
    }
    for flag, is_given in unused.items():
        if is_given:
            raise InputError(f"{flag} has no effect on {spec.agent}, which is worked out from the ledger. Drop it.")


def _check_executor(executor: object, agent: Agent) -> None:
    """Otherwise every case would be recorded as lost."""
    if not callable(getattr(executor, "submit", None)):
        raise InputError("the executor must be a concurrent.futures.Executor, such as a ProcessPoolExecutor().")
    if isinstance(executor, ProcessPoolExecutor):
        try:
            pickle.dumps(agent)
        except Exception as error:
            advice = "Define it at the top level of a module, or name it as FILE.py:FUNCTION."
            raise InputError(f"the agent cannot be sent to another process: {error}. {advice}") from None


def close(workspace: Workspace, name: str, split: str | None, *, abandon: bool) -> Result:
    counts = zero_counts("closed", "failed", "skipped")
    skipped = []
    with Session(workspace) as session, session.locked():
        splits = _splits_to_close(session.state, run_named(session.state, name), split)
        recovery = Recovery(session)
        still_open = [each for each in splits if not session.state.runs[name].splits[each].is_closed]
        with session.writing(session.focus(Scope(splits=still_open, runs=[name]))) as tx:
            tx.require(ev.Closed)
            for split_name in splits:
                run = tx.state.runs[name].splits[split_name]
                # To abandon a run that was closed in earnest is no repeat, and the rules refuse it.
                if run.is_closed and (run.is_abandoned or not abandon):
                    counts["skipped"] += 1
                    skipped.append(split_name)
                else:
                    recovery.record(tx, run)
                    counts["failed"] += recording.close(tx, run, abandon=abandon)
                    counts["closed"] += 1
        recovery.finish()
    if skipped:
        session.notes.info(f'Skipped run "{name}" on {some(skipped)}: it is already closed.')
    return Result(counts, notes=session.notes.texts())


def _splits_to_close(state: State, run: Run, split: str | None) -> list[str]:
    """The one that is named, else those that match on which the run is open. Failing those, all that match."""
    names = list(run.splits) if split is None else [split]
    if is_pattern(state, split):
        names = [each.name for each in splits_matching(state, split)]
    taken_on = [name for name in names if name in run.splits]
    if not taken_on:
        raise InputError(f'run "{run.name}" has not taken on "{split}", only {some(run.splits, 20)}.')
    return [name for name in taken_on if not run.splits[name].is_closed] or taken_on
