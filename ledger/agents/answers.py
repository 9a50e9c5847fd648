"""From what an agent's own code returned to an attempt, with all that it reports beside its prediction."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter

from ledger.agents.base import Attempt, Failure, Success, Transcript, browsed
from ledger.agents.briefs import Brief
from ledger.agents.predictions import ANSWER_FIELDS, checked_prediction, fields_of, parts_of
from ledger.kernel import jsontext
from ledger.kernel.fields import Usage
from ledger.providers.usage import counts_web_requests, read_usage
from ledger.scoring.kinds import KINDS

_KNOWN = ANSWER_FIELDS | {"prediction"}
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="strings"))
_LONGEST_NAME = 1000  # of a model


class Reports(NamedTuple):
    """What an agent's own code, or a row of a file, says of how an answer came about."""

    model: str | None
    usage: Usage | None
    said: Any  # its transcript, as JSON
    unreadable: dict[str, Any]  # a `model` or a `usage` that is no such thing
    has_browsed: bool

    def transcript(self, output: Transcript | None = None) -> Transcript:
        """Return the transcript to record, with any output of the program that answered."""
        if isinstance(self.said, dict) and not output:
            return dict(self.said)
        return dict(output or {}) | ({} if self.said is None else {"transcript": self.said})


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
        reports = read_reports(parts)
        known = _KNOWN.union(KINDS[brief.kind].forms)
        unknown = {name: value for name, value in parts.items() if name not in known}
        _add_reports(attempt, reports, unknown | reports.unreadable)
        if reports.has_browsed:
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


def read_reports(parts: Mapping[Any, Any]) -> Reports:
    """Read the `model`, `usage` and `transcript` among an answer's fields, or a row's."""
    unreadable = {}
    model = parts.get("model")
    if model is not None and (not isinstance(model, str) or len(model) > _LONGEST_NAME):
        unreadable["model"] = model
        model = None
    usage = read_usage(parts.get("usage"), model)
    if usage is None and parts.get("usage") is not None:
        unreadable["usage"] = parts["usage"]
    said = None if parts.get("transcript") is None else _as_json(parts["transcript"])
    return Reports(model, usage, said, unreadable, counts_web_requests(parts.get("usage")))


def _add_reports(attempt: Attempt, reports: Reports, unknown: dict[Any, Any]) -> None:
    """What has no place in the event is kept in the transcript, and named in `unknown_keys`."""
    attempt.usage = reports.usage
    attempt.transcript = reports.transcript(attempt.transcript)
    if unknown:
        attempt.transcript["unknown_keys"] = {str(name): _as_json(value) for name, value in unknown.items()}

    if isinstance(attempt, Success):
        attempt.prediction.model = reports.model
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
