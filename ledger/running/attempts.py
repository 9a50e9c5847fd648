"""Recording what an agent came back with: without secrets, and within the limits on an event's size."""

from dataclasses import replace

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.state import Case, RunOnSplit
from ledger.errors import InputError
from ledger.running import recording
from ledger.running.agent import Attempt, Failure, Success, Transcript
from ledger.running.redact import Redactor
from ledger.writer.transaction import Transaction

MAX_TEXT = 20_000  # characters of a rationale or a message in the event; a longer one is whole in the transcript


def record_attempt(
    tx: Transaction, run: RunOnSplit, case: Case, attempt: Attempt, redactor: Redactor
) -> Failure | None:
    """Returns the failure as it was recorded, or None if a prediction was."""
    try:
        if isinstance(attempt, Failure):
            return _record_failure(tx, run, case, attempt, redactor)
        _record_success(tx, run, case, attempt, redactor)
    except InputError as error:  # too large to store
        return _record_failure(tx, run, case, Failure("invalid", error.message), redactor)
    return None


def _record_success(tx: Transaction, run: RunOnSplit, case: Case, success: Success, redactor: Redactor) -> None:
    """The prediction itself is never redacted: what is signed and scored is what the agent said."""
    prediction = success.prediction
    transcript = dict(success.transcript)
    if prediction.rationale is not None:
        rationale = _shortened(redactor.text(prediction.rationale), "rationale", transcript)
        prediction = replace(prediction, rationale=rationale)
    if prediction.model is not None:
        prediction = replace(prediction, model=redactor.text(prediction.model))
    if prediction.cites:
        prediction = replace(prediction, cites=tuple(redactor.text(cite) for cite in prediction.cites))
    recording.commit(tx, run, case, prediction, _stored(tx, transcript, redactor))


def _record_failure(tx: Transaction, run: RunOnSplit, case: Case, failure: Failure, redactor: Redactor) -> Failure:
    transcript = dict(failure.transcript)
    message = _shortened(redactor.text(failure.message), "message", transcript)
    tx.add(
        ev.Failed(
            case=case.id,
            run=run.name,
            cause=failure.cause,
            message=message,
            usage=failure.usage,
            transcript=_stored(tx, transcript, redactor),
        )
    )
    return replace(failure, message=message)


def _shortened(text: str, name: str, transcript: Transcript) -> str:
    """The text for the event. If it has to be cut, the whole of it is put in the transcript under `name`."""
    if len(text) <= MAX_TEXT:
        return text
    transcript[name] = text
    return text[:MAX_TEXT] + "…"


def _stored(tx: Transaction, transcript: Transcript, redactor: Redactor) -> str | None:
    return tx.blob(jsontext.dumps(redactor.value(transcript))) if transcript else None
