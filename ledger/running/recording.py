"""Writing a run's events: its start, its predictions and its close. Agents, imports and training share these."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ledger import __version__, jsontext
from ledger.core import events as ev
from ledger.core import formats
from ledger.core.bundles import decode_bundle
from ledger.core.fields import AgentPins, Mode, Usage
from ledger.core.rules.runs import changed_pins, differing_files
from ledger.core.state import Case, Run, RunOnSplit, Split, State
from ledger.errors import InputError
from ledger.results import Notes, Result
from ledger.running import credentials, free_text
from ledger.running.agent import FINAL_CAUSES
from ledger.running.arguments import name_in_format_1
from ledger.running.checkout import checkout_of
from ledger.running.predictions import CheckedPrediction
from ledger.running.public_agent import ADVICE, secret_in_agent
from ledger.running.redact import may_stand_for
from ledger.text import some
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
    files: Sequence[Path] = ()  # the agent's own, on this machine


def pinned_config(config: Any) -> dict[str, Any] | None:
    """A caller's config as it is pinned. An empty one is the same as none."""
    if config is not None and not isinstance(config, dict):
        raise InputError('the config must be a JSON object, such as {"temperature": 0}.')
    try:
        plain: dict[str, Any] | None = jsontext.plain(config) or None
    except ValueError as error:
        raise InputError(f"the config is not plain JSON: {error}.") from None
    return plain


def _meta(tx: Transaction, request: RunRequest) -> dict[str, Any]:
    meta = {"version": __version__, **checkout_of(request.files, tx.ledger)} | request.meta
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
    stored = request.stored
    if earlier := tx.state.runs.get(request.name):
        agent = _as_it_was_pinned(earlier, agent)
        if changed := changed_pins(earlier, agent, request.evidence):
            changed = replace(
                changed, message=changed.message + _what_differs_in_the_bundle(tx.state, earlier, request)
            )
            raise advice.refusal(changed, ev.Started)
        stored = stored if earlier.stored else None  # earlier releases left out a prompt that held a secret
    elif problem := secret_in_agent(agent, stored, credentials.at_hand(*{file.parent for file in request.files})):
        # Only for a new run: one that has begun must be able to end, and what it pins is in the ledger already.
        raise InputError(f"{problem}, and would be public for good. {ADVICE}")

    if request.name not in split.runs:
        tx.add(
            ev.Started(
                run=request.name,
                split=split.name,
                mode=mode,
                agent=agent,
                evidence=request.evidence,
                stored=None if stored is None else tx.blob(stored),
                meta=_meta(tx, request),
            )
        )
    return split.runs[request.name]


def _what_differs_in_the_bundle(state: State, run: Run, request: RunRequest) -> str:
    """A sentence to follow another, or nothing."""
    if run.agent.bundle is None or request.agent.bundle is None or request.stored is None:
        return ""
    then, now = (decode_bundle(stored).files for stored in (state.blob(run.agent.bundle), request.stored))
    names = differing_files({file.path: file for file in then}, {file.path: file for file in now})
    return f" The bundle differs in {some(names)}." if names else ""


def _as_it_was_pinned(run: Run, agent: AgentPins) -> AgentPins:
    """A run that began in an earlier format is held to what was pinned then."""
    if run.format < formats.ALL_FILES_PINNED:
        agent = replace(agent, files=None)
    if (
        run.format < formats.COMMANDS_UNREDACTED
        and agent.kind == "command"
        and may_stand_for(run.agent.name, agent.name)
    ):
        agent = replace(agent, name=run.agent.name)
    if run.format >= formats.ALL_ARGUMENTS_PINNED:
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
    tx.add(ev.Resumed(run=request.name, split=split, meta=_meta(tx, request)))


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
        "rationale_blob": free_text.stored(tx, prediction.rationale),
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


def left_to_ask(run: RunOnSplit) -> list[Case]:
    return [case for case in run.unanswered() if run.causes.get(case.id) not in FINAL_CAUSES]


def close_if_done(tx: Transaction, run: RunOnSplit) -> None:
    """The state must hold the whole of its split."""
    if not run.is_closed and not left_to_ask(run):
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
