"""Writing a run's events: its start, its predictions and failures, and its close.

Agents, imports and training share these. What an agent returned is recorded without secrets, and within the limits on
an event's size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ledger import __version__
from ledger.agents.base import ANSWER_TOO_LARGE, FINAL_CAUSES, OUTSIDE_CAUSES, Attempt, Failure, Success, Transcript
from ledger.kernel import events as ev
from ledger.kernel import formats, jsontext
from ledger.kernel.errors import InputError
from ledger.kernel.fields import AgentPins, Mode, Usage
from ledger.kernel.log.reader import MAX_BLOB
from ledger.kernel.rules.runs import changed_pins
from ledger.kernel.state import Case, Run, RunOnSplit, Split, State
from ledger.kernel.text import listed
from ledger.providers.exchanges import MAX_KEPT
from ledger.results import Notes, Result
from ledger.runner.pins import Pinned, differences
from ledger.secrets import detection
from ledger.secrets.agents import ADVICE, secret_in_agent
from ledger.secrets.redaction import Redactor, map_strings, matches_redacted
from ledger.settings.runs import AnyRunSettings
from ledger.store import advice, texts
from ledger.store.predictions import CheckedPrediction
from ledger.store.transaction import Transaction
from ledger.usercode.git import checkout_of
from ledger.usercode.loading import name_in_format_1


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
    prompt_file: str | None = None  # for messages
    version_of: str | None = None  # for a new version, the name of the first
    factors: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: AnyRunSettings, agent: AgentPins) -> "RunRequest":
        """Add what the caller says of an agent to what it has pinned of itself."""
        cutoff = None if settings.knowledge_cutoff is None else str(settings.knowledge_cutoff)
        pins = replace(agent, trained_by=settings.trained_by, knowledge_cutoff=cutoff)
        return cls(settings.name, pins, settings.evidence, settings.unblinded, settings.primary)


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
            message = f"{changed.message} It differs in {listed(differences_from(tx.state, earlier, request))}."
            if earlier.is_under_test:
                message += " An agent cannot change once it has begun a held-out split."
            raise advice.refusal(replace(changed, message=message), ev.Started)
        stored = stored if earlier.stored else None  # earlier releases left out a prompt that held a secret
    elif not agent.is_entry:  # whose secrets are its author's, and which `publish` withholds
        # Only for a new run: one that has begun must be able to end, and what it pins is in the ledger already.
        known = detection.within_reach(*{file.parent for file in request.files})
        if problem := secret_in_agent(agent, stored, known):
            raise InputError(f"{problem}, and would be public for good. {ADVICE}")

    if request.name not in split.runs:
        blob = None if stored is None else tx.blob(stored)
        tx.add(
            ev.Started(
                run=request.name,
                split=split.name,
                mode=mode,
                agent=agent,
                evidence=request.evidence,
                stored=None if agent.is_entry else blob,
                entry=blob if agent.is_entry else None,
                version_of=request.version_of if earlier is None else None,
                factors=(dict(request.factors) or None) if earlier is None else None,
                meta=_meta(tx, request),
            )
        )
    return split.runs[request.name]


def has_same_pins(run: Run, request: RunRequest) -> bool:
    return changed_pins(run, _as_it_was_pinned(run, request.agent), request.evidence) is None


def differences_from(state: State, run: Run, request: RunRequest) -> list[str]:
    now = Pinned(_as_it_was_pinned(run, request.agent), request.evidence, request.stored)
    return differences(Pinned.of(state, run), now, request.prompt_file)


def _as_it_was_pinned(run: Run, agent: AgentPins) -> AgentPins:
    """A run that began in an earlier format is held to what was pinned then."""
    if run.format < formats.ALL_FILES_PINNED:
        agent = replace(agent, files=None)
    if (
        run.format < formats.COMMANDS_UNREDACTED
        and agent.kind == "command"
        and matches_redacted(run.agent.name, agent.name)
    ):
        agent = replace(agent, name=run.agent.name)
    if run.format < formats.READING_PINNED and agent.settings is not None and None in agent.sources:
        search = {name: value for name, value in agent.settings["search"].items() if name != "reading"}
        agent = replace(agent, settings=agent.settings | {"search": search})
    if run.format >= formats.ALL_ARGUMENTS_PINNED:
        return agent
    if agent.kind == "python":
        agent = replace(agent, name=name_in_format_1(agent.name))
    if agent.reward is not None:
        agent = replace(agent, reward=replace(agent.reward, name=name_in_format_1(agent.reward.name)))
    if agent.settings is not None and None in agent.sources:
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
    if prediction.interpolated:
        fields["interpolated"] = prediction.interpolated
    if prediction.made_at is not None:
        fields["made_at"] = prediction.made_at
    if prediction.confidence is not None:
        fields["confidence"] = prediction.confidence
    if prediction.rationale:
        fields["rationale_blob"] = texts.stored(tx, prediction.rationale)
    if prediction.cites:
        fields["cites"] = prediction.cites
        if unseen := run.not_shown(case, prediction.cites):
            fields["unseen"] = unseen
    if prediction.samples:
        fields["samples"] = prediction.samples
    if prediction.model is not None:
        fields["model"] = prediction.model
    if usage is not None:
        fields["usage"] = usage
    if transcript is not None:
        fields["transcript"] = transcript
    if prediction.reused:
        fields["reused"] = prediction.reused
    if prediction.memory_from is not None:
        fields["memory_from"] = prediction.memory_from
    if prediction.memory is not None:
        fields["memory"] = tx.blob(prediction.memory)
    if prediction.meta is not None:
        fields["meta"] = prediction.meta
    tx.add_fields(ev.Committed, fields)


def close(tx: Transaction, run: RunOnSplit, *, abandon: bool = False) -> int:
    """Close, first recording a failure for each case that has nothing. Return how many go unanswered."""
    unanswered = [] if run.mode == "training" else run.unanswered()
    for case in unanswered:
        if case.id not in run.failed_at:
            tx.add(ev.Failed(case=case.id, run=run.name, cause="missing", message="no answer at closing"))
    tx.add(ev.Closed(run=run.name, split=run.split.name, abandoned=bool(abandon)))
    return len(unanswered)


def left_to_ask(run: RunOnSplit) -> list[Case]:
    """An entry's own failures are for good, unless the referee's settings may be to blame.

    They may be while it has answered nothing. If it then answers a case that it had failed, they were.
    """
    left = [case for case in run.unanswered() if run.causes.get(case.id) not in FINAL_CAUSES]
    if not run.agent.is_entry or not run.predictions:
        return left
    first_answer_at, first = min((seq, case) for case, seq in run.predicted_at.items())
    excused_until = first_answer_at if first in run.failed_at else 0
    return [case for case in left if not has_failed_by_itself(run, case) or run.failed_at[case.id] < excused_until]


def has_failed_by_itself(run: RunOnSplit, case: Case) -> bool:
    return run.causes.get(case.id) not in (None, *OUTSIDE_CAUSES)


def close_if_done(tx: Transaction, run: RunOnSplit) -> None:
    """Close the run if no case is left to ask. The state must hold the whole of its split."""
    if not run.is_closed and not left_to_ask(run):
        close(tx, run)


def result_of(
    split: str, runs: Sequence[RunOnSplit], passed_over: list[str], counts: dict[str, int], notes: Notes
) -> Result:
    """Make the result of `run` or `predict`. `split` is a name or a pattern; `runs` are the run's on its splits."""
    mode = "unblinded" if any(run.mode == "unblinded" for run in runs) else runs[0].mode
    if any(run.mode == "unblinded" and run.split.role == "held-out" for run in runs):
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


MAX_TEXT = 20_000  # characters of a rationale or a message; a longer one is whole in the transcript


def record_attempt(
    tx: Transaction, run: RunOnSplit, case: Case, attempt: Attempt, redactor: Redactor
) -> Failure | None:
    """Record a prediction or a failure. Return the failure as it was recorded, or None if a prediction was."""
    if isinstance(attempt, Failure):
        return _record_failure(tx, run, case, attempt, redactor)
    if problem := why_it_cannot_be_public(case, attempt.prediction.value, redactor):
        transcript = {name: part for name, part in attempt.transcript.items() if name != "samples"}  # they hold it too
        failure = Failure("invalid", problem, transcript, attempt.usage, attempt.answers)
        return _record_failure(tx, run, case, failure, redactor)
    try:
        _record_success(tx, run, case, attempt, redactor)
    except InputError as error:  # too large to store
        failure = as_failure(attempt, Failure("invalid", error.message), ANSWER_TOO_LARGE)
        return _record_failure(tx, run, case, failure, redactor)
    return None


def why_it_cannot_be_public(case: Case, prediction: object, redactor: Redactor) -> str | None:
    """A prediction is never redacted: what is signed and scored is what the agent said."""
    if case.kind.is_free_form and (what := detection.secret_in_data(prediction, redactor.secrets)):
        return f"the prediction holds {what}, and would be public for good. Take that out of it"
    return None


def as_failure(success: Success, failure: Failure, place: str = "answer") -> Failure:
    """Turn an answer that cannot be committed into a failure that keeps its usage, transcript and answer."""
    prediction = success.prediction
    answer = {
        "prediction": prediction.value,
        "confidence": prediction.confidence,
        "rationale": prediction.rationale,
        "cites": prediction.cites,
        "model": prediction.model,
    }
    transcript = success.transcript | {place: answer}
    return replace(failure, transcript=transcript, usage=success.usage, answers=success.answers)


def redacted_prediction(
    run: RunOnSplit, case: Case, prediction: CheckedPrediction, redactor: Redactor
) -> CheckedPrediction:
    """Redact all of a prediction but its value."""
    if prediction.rationale is not None:
        prediction = replace(prediction, rationale=redactor.prose(prediction.rationale))
    if prediction.model is not None:
        prediction = replace(prediction, model=redactor.prose(prediction.model))
    if prediction.cites:
        unseen = set(run.not_shown(case, prediction.cites))  # the ids of the others are in the ledger already
        cites = tuple(redactor.prose(cite) if cite in unseen else cite for cite in prediction.cites)
        prediction = replace(prediction, cites=cites)
    return prediction


def redacted_transcript(transcript: Transcript, redactor: Redactor) -> Transcript:
    """Return the transcript as plain JSON, with no secret in it."""
    if found := detection.in_fields(transcript):
        redactor = Redactor(redactor.secrets | found)
    return {
        redactor.prose(name): map_strings(part, redactor.message if name == "stderr" else redactor.prose)
        for name, part in transcript.items()
    }


def _record_success(tx: Transaction, run: RunOnSplit, case: Case, success: Success, redactor: Redactor) -> None:
    prediction = redacted_prediction(run, case, success.prediction, redactor)
    transcript = dict(success.transcript)
    if prediction.rationale is not None:
        prediction.rationale = _shortened(prediction.rationale, "rationale", transcript)
    commit(tx, run, case, prediction, success.usage, store_transcript(tx, transcript, redactor))


def _record_failure(tx: Transaction, run: RunOnSplit, case: Case, failure: Failure, redactor: Redactor) -> Failure:
    transcript = dict(failure.transcript)
    message = _shortened(redactor.message(failure.message), "message", transcript)
    tx.add(
        ev.Failed(
            case=case.id,
            run=run.name,
            cause=failure.cause,
            message_blob=texts.stored(tx, message),
            usage=failure.usage,
            transcript=store_transcript(tx, transcript, redactor),
        )
    )
    return replace(failure, message=message)


def _shortened(text: str, name: str, transcript: Transcript) -> str:
    """Cut a long string. The whole of it is then put in the transcript under `name`."""
    if len(text) <= MAX_TEXT:
        return text
    transcript[name] = text
    return text[:MAX_TEXT] + "…"


def store_transcript(tx: Transaction, transcript: Transcript, redactor: Redactor) -> str | None:
    return tx.blob(transcript_blob(transcript, redactor)) if transcript else None


def transcript_blob(transcript: Transcript, redactor: Redactor) -> bytes:
    """Return a transcript as it is stored. One that no blob can hold is cut, and does not cost the answer."""
    parts = redacted_transcript(transcript, redactor)
    whole = jsontext.dumps(parts)
    return whole if len(whole) <= MAX_BLOB else _cut_to_fit(parts)


def _cut_to_fit(parts: Transcript) -> bytes:
    """The exchanges and the smaller parts stay whole. "cut" holds the start of the others' JSON, as a string."""
    encoded = {name: jsontext.dumps({name: part}) for name, part in parts.items()}
    left = MAX_BLOB
    kept = {}
    if "exchanges" in encoded and len(encoded["exchanges"]) <= MAX_KEPT:
        left -= len(encoded.pop("exchanges"))
        kept["exchanges"] = parts["exchanges"]
    room = left // 2
    for name in sorted(encoded, key=lambda name: len(encoded[name])):
        if len(encoded[name]) > room:
            break
        room -= len(encoded.pop(name))
        kept[name] = parts[name]
    start = b"\n".join(encoded.values())[: left // 5]  # written as a JSON string, it can double in size
    return jsontext.dumps(kept | {"cut": start.decode(errors="ignore")})
