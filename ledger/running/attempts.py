"""Recording what an agent came back with: without secrets, and within the limits on an event's size."""

from collections.abc import Sequence
from dataclasses import replace

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.state import Case, RunOnSplit
from ledger.errors import InputError
from ledger.log.store import MAX_BLOB
from ledger.running import recording
from ledger.running.agent import Attempt, Failure, Success, Transcript
from ledger.running.redact import Redactor
from ledger.writer.transaction import Transaction

MAX_TEXT = 20_000  # characters of a rationale or a message in the event; a longer one is whole in the transcript
_TOO_LARGE = "answer_too_large"  # the place in a transcript of an answer that no event could hold


def record_attempt(
    tx: Transaction, run: RunOnSplit, case: Case, attempt: Attempt, redactor: Redactor
) -> Failure | None:
    """Returns the failure as it was recorded, or None if a prediction was."""
    if isinstance(attempt, Failure):
        return _record_failure(tx, run, case, attempt, redactor)
    try:
        _record_success(tx, run, case, attempt, redactor)
    except InputError as error:  # too large to store
        failure = failed_after_all(attempt, Failure("invalid", error.message), _TOO_LARGE)
        return _record_failure(tx, run, case, failure, redactor)
    return None


def failed_after_all(success: Success, failure: Failure, place: str = "answer") -> Failure:
    """For an answer that cannot be committed. The failure keeps its usage, and its transcript with the answer in it."""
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


def transcript_to_go_on_from(earlier: Sequence[Transcript]) -> Transcript:
    """The last one. But an empty one, if going on from it would only give again an answer that is too large."""
    if not earlier or _TOO_LARGE in earlier[-1]:
        return {}
    return earlier[-1]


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
        unseen = set(run.not_shown(case, prediction.cites))  # the ids of the others are in the ledger already
        cites = tuple(redactor.text(cite) if cite in unseen else cite for cite in prediction.cites)
        prediction = replace(prediction, cites=cites)
    recording.commit(tx, run, case, prediction, success.usage, _stored(tx, transcript, redactor))


def _record_failure(tx: Transaction, run: RunOnSplit, case: Case, failure: Failure, redactor: Redactor) -> Failure:
    transcript = dict(failure.transcript)
    message = _shortened(redactor.message(failure.message), "message", transcript)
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
    """A transcript that no blob can hold is cut, and does not cost the answer."""
    if not transcript:
        return None
    parts = redactor.value(transcript)
    whole = jsontext.dumps(parts)
    return tx.blob(whole if len(whole) <= MAX_BLOB else _cut_to_fit(parts))


def _cut_to_fit(parts: Transcript) -> bytes:
    """The smaller parts stay whole. "cut" holds the start of the others, as the text of their JSON."""
    texts = {name: jsontext.dumps({name: part}) for name, part in parts.items()}
    room = MAX_BLOB // 2
    kept = {}
    for name in sorted(texts, key=lambda name: len(texts[name])):
        if len(texts[name]) > room:
            break
        room -= len(texts.pop(name))
        kept[name] = parts[name]
    start = b"\n".join(texts.values())[: MAX_BLOB // 5]  # written as a JSON text, it can double in size
    return jsontext.dumps(kept | {"cut": start.decode(errors="ignore")})
