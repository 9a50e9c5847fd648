"""Writing a run's events: its start, its predictions and its close. Agents, imports and training share these."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ledger import __version__, jsontext
from ledger.core import events as ev
from ledger.core import formats
from ledger.core.fields import AgentPins, Mode, Usage
from ledger.core.rules.runs import changed_pins
from ledger.core.state import Case, Run, RunOnSplit, Split, State
from ledger.errors import InputError
from ledger.results import Notes, Result
from ledger.running import redact
from ledger.running.arguments import name_in_format_1
from ledger.running.predictions import CheckedPrediction
from ledger.writer import advice
from ledger.writer.transaction import Transaction


@dataclass(frozen=True)
class RunRequest:
    """A run as its caller describes it. `meta` is recorded, but may change from one resume to the next."""

    name: str
    agent: AgentPins
    evidence: str | None = None
    unblinded: bool = False
    primary: bool = False
    meta: dict[str, Any] = field(default_factory=dict)
    stored: bytes | None = None  # the bundle or the prompt that the agent pins


def pinned_config(config: Any) -> dict[str, Any] | None:
    """A caller's config as it is pinned. An empty one is the same as none."""
    if config is not None and not isinstance(config, dict):
        raise InputError('the config must be a JSON object, such as {"temperature": 0}.')
    try:
        plain: dict[str, Any] | None = jsontext.plain(config) or None
    except ValueError as error:
        raise InputError(f"the config is not plain JSON: {error}.") from None
    return plain


def _git_commit() -> str | None:
    try:
        output = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode(errors="replace").strip() or None


def _meta(request: RunRequest) -> dict[str, Any]:
    meta = {"version": __version__, "git_commit": _git_commit()} | request.meta
    return {name: value for name, value in meta.items() if value is not None}


def evaluation_mode(request: RunRequest, split: Split) -> Mode:
    """On a train or dev split, a run is simply unblinded once outcomes are known. A held-out one takes the flag."""
    if request.unblinded or (split.given_away_count > 0 and split.role != "held-out"):
        return "unblinded"
    return "blind"


def begin(tx: Transaction, request: RunRequest, split: Split, mode: Mode) -> RunOnSplit:
    """Start the run on a split, or check that it is the one that started there."""
    tx.require(ev.Started)
    agent = request.agent
    if request.name in tx.state.runs:
        agent = _as_it_was_pinned(tx.state, tx.state.runs[request.name], agent)
    elif (name := redact.secret_in(agent.config or {}, redact.Redactor())) is not None:
        # Only for a new run: one that has begun must be able to end, and its config is in the ledger already.
        raise InputError(f'the config is published in the ledger, and "{name}" is a secret. Put it in the environment.')

    if request.name not in split.runs:
        tx.add(
            ev.Started(
                run=request.name,
                split=split.name,
                mode=mode,
                agent=agent,
                evidence=request.evidence,
                stored=None if request.stored is None else tx.blob(request.stored),
                meta=_meta(request),
            )
        )
    elif changed := changed_pins(tx.state.runs[request.name], agent, request.evidence):
        raise advice.refusal(changed, ev.Started)
    return split.runs[request.name]


def _as_it_was_pinned(state: State, run: Run, agent: AgentPins) -> AgentPins:
    """A run that began in format 1 is held to the names that its functions had then."""
    began_at = min(on_split.started_at for on_split in run.splits.values())
    if state.format_at(began_at) >= formats.ALL_ARGUMENTS_PINNED:
        return agent
    if agent.kind == "python":
        agent = replace(agent, name=name_in_format_1(agent.name))
    if agent.reward is not None:
        agent = replace(agent, reward=replace(agent.reward, name=name_in_format_1(agent.reward.name)))
    if agent.settings is not None and "search" in agent.settings:
        search = agent.settings["search"] | {"source": name_in_format_1(agent.settings["search"]["source"])}
        agent = replace(agent, settings=agent.settings | {"search": search})
    return agent


def resume(tx: Transaction, request: RunRequest, split: str) -> None:
    tx.add(ev.Resumed(run=request.name, split=split, meta=_meta(request)))


def nominate(tx: Transaction, run: RunOnSplit) -> None:
    tx.add(ev.Nominated(run=run.name, split=run.split.name))


def commit(
    tx: Transaction,
    run: RunOnSplit,
    case: Case,
    prediction: CheckedPrediction,
    usage: Usage | None = None,
    transcript: str | None = None,
) -> None:
    fields = {"case": case.id, "run": run.name, case.kind.field: prediction.value}
    optional = {
        "made_at": prediction.made_at,
        "confidence": prediction.confidence,
        "rationale": prediction.rationale,
        "cites": prediction.cites or None,
        "unseen": (run.not_shown(case, prediction.cites) or None) if prediction.cites else None,
        "samples": prediction.samples or None,
        "model": prediction.model,
        "usage": usage,
        "transcript": transcript,
        "meta": prediction.meta,
    }
    for name, value in optional.items():
        if value is not None:
            fields[name] = value
    tx.add_fields(ev.Committed, fields)


def close(tx: Transaction, run: RunOnSplit, *, abandon: bool = False) -> int:
    """Close, first recording a failure for each case that has nothing. Returns how many go unanswered."""
    unanswered = [] if run.mode == "training" else run.unanswered()
    for case in unanswered:
        if case.id not in run.failed_at:
            tx.add(ev.Failed(case=case.id, run=run.name, cause="missing", message="no answer at closing"))
    tx.add(ev.Closed(run=run.name, split=run.split.name, abandoned=bool(abandon)))
    return len(unanswered)


def close_if_done(tx: Transaction, run: RunOnSplit) -> None:
    """The state must hold the whole of its split."""
    if not run.is_closed and not run.unanswered():
        close(tx, run)


def result_of(
    split: str, runs: Sequence[RunOnSplit], passed_over: list[str], counts: dict[str, int], notes: Notes
) -> Result:
    """What `run` and `predict` return. `split` is a name or a pattern, and `runs` are one run's on those splits."""
    mode = "unblinded" if any(run.mode == "unblinded" for run in runs) else runs[0].mode
    if mode == "unblinded":
        notes.info("This run is unblinded, and is labelled so wherever it appears.")
    details = {
        "run": runs[0].name,
        "split": split,
        "mode": mode,
        "closed": all(run.is_closed for run in runs),
        "splits": [run.split.name for run in runs],
        "passed_over": passed_over,
    }
    return Result(counts, details=details, notes=notes.texts())
