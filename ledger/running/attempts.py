"""Recording what an agent came back with: without secrets, and within the limits on an event's size."""

from collections.abc import Sequence
from dataclasses import replace

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.state import Case, RunOnSplit
from ledger.errors import InputError
from ledger.log.store import MAX_BLOB
from ledger.running import credentials, free_text, recording
from ledger.running.agent import Attempt, Failure, Success, Transcript
from ledger.running.exchanges import MAX_KEPT
from ledger.running.predictions import CheckedPrediction
from ledger.running.redact import Redactor, with_each_text
from ledger.writer.transaction import Transaction

MAX_TEXT = 20_000  # characters of a rationale or a message; a longer one is whole in the transcript
_TOO_LARGE = "answer_too_large"  # the place in a transcript of an answer that no event could hold


def record_attempt(
    tx: Transaction, run: RunOnSplit, case: Case, attempt: Attempt, redactor: Redactor
) -> Failure | None:
    """Returns the failure as it was recorded, or None if a prediction was."""
    if isinstance(attempt, Failure):
        return _record_failure(tx, run, case, attempt, redactor)
    if problem := why_it_cannot_be_public(case, attempt.prediction.value, redactor):
        transcript = {name: part for name, part in attempt.transcript.items() if name != "samples"}  # they hold it too
        failure = Failure("invalid", problem, transcript, attempt.usage, attempt.answers)
        return _record_failure(tx, run, case, failure, redactor)
    try:
        _record_success(tx, run, case, attempt, redactor)
    except InputError as error:  # too large to store
        failure = failed_after_all(attempt, Failure("invalid", error.message), _TOO_LARGE)
        return _record_failure(tx, run, case, failure, redactor)
    return None


def why_it_cannot_be_public(case: Case, prediction: object, redactor: Redactor) -> str | None:
    """A prediction is never redacted: what is signed and scored is what the agent said."""
    if case.kind.is_free_form and (what := credentials.secret_in_data(prediction, redactor.secrets)):
        return f"the prediction holds {what}, and would be public for good. Take that out of it"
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


def redacted_prediction(
    run: RunOnSplit, case: Case, prediction: CheckedPrediction, redactor: Redactor
) -> CheckedPrediction:
    """With no secret in what it has beside its value."""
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
    """As plain JSON."""
    if found := credentials.in_fields(transcript):
        redactor = Redactor(redactor.secrets | found)
    return {
        redactor.prose(name): with_each_text(part, redactor.message if name == "stderr" else redactor.prose)
        for name, part in transcript.items()
    }


def _record_success(tx: Transaction, run: RunOnSplit, case: Case, success: Success, redactor: Redactor) -> None:
    prediction = redacted_prediction(run, case, success.prediction, redactor)
    transcript = dict(success.transcript)
    if prediction.rationale is not None:
        prediction.rationale = _shortened(prediction.rationale, "rationale", transcript)
    recording.commit(tx, run, case, prediction, success.usage, _stored(tx, transcript, redactor))


def _record_failure(tx: Transaction, run: RunOnSplit, case: Case, failure: Failure, redactor: Redactor) -> Failure:
    transcript = dict(failure.transcript)
    message = _shortened(redactor.message(failure.message), "message", transcript)
    tx.add(
        ev.Failed(
            case=case.id,
            run=run.name,
            cause=failure.cause,
            message_blob=free_text.stored(tx, message),
            usage=failure.usage,
            transcript=_stored(tx, transcript, redactor),
        )
    )
    return replace(failure, message=message)


def _shortened(text: str, name: str, transcript: Transcript) -> str:
    """If it has to be cut, the whole of it is put in the transcript under `name`."""
    if len(text) <= MAX_TEXT:
        return text
    transcript[name] = text
    return text[:MAX_TEXT] + "…"


def _stored(tx: Transaction, transcript: Transcript, redactor: Redactor) -> str | None:
    """A transcript that no blob can hold is cut, and does not cost the answer."""
    if not transcript:
        return None
    parts = redacted_transcript(transcript, redactor)
    whole = jsontext.dumps(parts)
    return tx.blob(whole if len(whole) <= MAX_BLOB else _cut_to_fit(parts))


def _cut_to_fit(parts: Transcript) -> bytes:
    """The exchanges and the smaller parts stay whole. "cut" holds the start of the others' JSON, as a text."""
    texts = {name: jsontext.dumps({name: part}) for name, part in parts.items()}
    left = MAX_BLOB
    kept = {}
    if "exchanges" in texts and len(texts["exchanges"]) <= MAX_KEPT:
        left -= len(texts.pop("exchanges"))
        kept["exchanges"] = parts["exchanges"]
    room = left // 2
    for name in sorted(texts, key=lambda name: len(texts[name])):
        if len(texts[name]) > room:
            break
        room -= len(texts.pop(name))
        kept[name] = parts[name]
    start = b"\n".join(texts.values())[: left // 5]  # written as a JSON text, it can double in size
    return jsontext.dumps(kept | {"cut": start.decode(errors="ignore")})
