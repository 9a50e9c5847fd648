"""From what an agent's own code returned to an attempt, with all that it reports beside its prediction."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from ledger.agents.base import Attempt, Failure, Success, Transcript, browsed
from ledger.agents.briefs import Brief
from ledger.agents.predictions import ANSWER_FIELDS, checked_prediction, fields_of, parts_of
from ledger.kernel import jsontext
from ledger.providers.usage import counts_web_requests, read_usage
from ledger.scoring.kinds import KINDS

_KNOWN = ANSWER_FIELDS | {"prediction"}
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="strings"))
_LONGEST_NAME = 1000  # of a model


def attempt_with(brief: Brief, answer: Any, output: Transcript | None = None) -> Attempt:
    """Return a success if the answer fits the case, or a failure that says why not. `output` is a program's."""
    transcript = dict(output or {})
    attempt: Attempt
    try:
        attempt = Success(checked_prediction(brief, answer), transcript)
        parts = parts_of(brief, answer)
    except (ValueError, RecursionError) as error:
        attempt = Failure("invalid", str(error), transcript)
        parts = fields_of(answer)  # what it reports was paid for all the same
    if parts is not None:
        _add_reports(attempt, parts, _KNOWN.union(KINDS[brief.kind].forms))
        if counts_web_requests(parts.get("usage")):
            return replace(browsed("its usage"), transcript=attempt.transcript, usage=attempt.usage, answers=1)
    elif isinstance(attempt, Success) and _looks_like_a_record(brief, answer):
        attempt.note = (
            f'An answer has "{KINDS[brief.kind].column}" beside other keys, so the whole of it is the prediction. '
            "To keep them apart, return a Prediction."
        )
    return attempt


def _looks_like_a_record(brief: Brief, answer: Any) -> bool:
    """Whether an answer that was taken as the bare prediction may have been meant as a record."""
    column = KINDS[brief.kind].column
    return column in (fields_of(answer) or {}) and column not in brief.options


def _add_reports(attempt: Attempt, parts: Mapping[Any, Any], known: frozenset[str]) -> None:
    """What has no place in the event is kept in the transcript, and named in `unknown_keys`."""
    unknown = {name: value for name, value in parts.items() if name not in known}
    model = parts.get("model")
    if model is not None and (not isinstance(model, str) or len(model) > _LONGEST_NAME):
        unknown["model"] = model
        model = None
    attempt.usage = read_usage(parts.get("usage"), model)
    if attempt.usage is None and parts.get("usage") is not None:
        unknown["usage"] = parts["usage"]

    if (reported := parts.get("transcript")) is not None:
        reported = _as_json(reported)
        if isinstance(reported, dict) and not attempt.transcript:
            attempt.transcript.update(reported)
        else:
            attempt.transcript["transcript"] = reported
    if unknown:
        attempt.transcript["unknown_keys"] = {str(name): _as_json(value) for name, value in unknown.items()}

    if isinstance(attempt, Success):
        attempt.prediction.model = model
        attempt.unknown_keys = [str(name) for name in unknown]
    elif attempt.usage:
        attempt.answers = 1


def _as_json(value: Any) -> Any:
    """Convert any value to JSON. No failure here may cost the answer."""
    try:
        return jsontext.plain(_ANYTHING.dump_python(value, mode="json", fallback=str))
    except Exception:
        with suppress(Exception):
            return ascii(value)
        return type(value).__name__
