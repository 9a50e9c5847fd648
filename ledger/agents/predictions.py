"""What an agent may answer, and the one checked form into which every answer is brought."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from pydantic import BaseModel

from ledger.evidence.kinds import Document
from ledger.kernel.fields import Shape
from ledger.scoring import cells
from ledger.scoring.kinds import KINDS
from ledger.scoring.kinds.base import as_float, is_probability
from ledger.store.predictions import CheckedPrediction

# What any answer may hold beside its prediction.
EXTRAS = frozenset({"confidence", "rationale", "reasoning", "cites", "citations"})
# What an agent's own code may also report. A language model's word is not taken for these.
REPORTS = frozenset({"model", "usage", "transcript"})


@dataclass(frozen=True)
class Prediction:
    """An agent's answer: `probability` for a binary case, `probabilities` by option, or a custom `value`.

    A numeric case takes one of `quantiles` by level, `draws`, and a `cdf` at evenly spaced points of its range.
    `model`, `usage` and `transcript` say what answered, the tokens that it used, and what was said.
    """

    probability: float | None = None
    probabilities: Mapping[str, float] | None = None
    value: Any = None
    confidence: float | None = None
    rationale: str | None = None
    cites: Sequence[str] = ()
    model: str | None = None
    usage: Any = None
    transcript: Any = None
    quantiles: Any = field(default=None, kw_only=True)
    draws: Any = field(default=None, kw_only=True)
    cdf: Any = field(default=None, kw_only=True)

    def given_fields(self) -> dict[str, Any]:
        """Return the fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}


# The forms of a numeric prediction are not among these: in an answer of another kind, they are ordinary keys.
ANSWER_FIELDS = EXTRAS | REPORTS | {"probability", "probabilities", "value"}


@dataclass(frozen=True)
class ModelReply:
    """The JSON that a language model wrote. It is read for what it clearly means."""

    json: Any


_CELLS = cells.Cells()


def checked_prediction(case: Shape, answer: Any) -> CheckedPrediction:
    """Check a bare prediction, or a record that holds one. Raise ValueError if it does not fit the case."""
    kind = KINDS[case.kind]
    if isinstance(answer, ModelReply):
        return _as_meant(case, answer.json)
    parts = parts_of(case, answer)
    given = _without_objects(answer if parts is None else kind.prediction_in(parts))
    value = kind.as_json(case, given)
    if problem := kind.prediction_problem(case, value):
        raise ValueError(problem)
    interpolated = kind.count_interpolated(case, given, _CELLS)
    if parts is None:
        return CheckedPrediction(value, interpolated=interpolated)
    return CheckedPrediction(
        value,
        interpolated=interpolated,
        confidence=_confidence(parts.get("confidence")),
        rationale=_rationale(parts.get("rationale") or parts.get("reasoning")),
        cites=_cites(parts.get("cites") or parts.get("citations") or []),
    )


def fields_of(answer: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a dict, a pydantic model or a dataclass."""
    if type(answer) is float:  # most answers, which are spared the rest
        return None
    if isinstance(answer, Mapping):
        return answer
    if isinstance(answer, Prediction):
        return answer.given_fields()
    if isinstance(answer, BaseModel):
        return dict(answer)
    if is_dataclass(answer) and not isinstance(answer, type):
        return {each.name: getattr(answer, each.name, None) for each in fields(answer)}
    return None


def parts_of(case: Shape, answer: Any) -> Mapping[Any, Any] | None:
    """Return an answer's fields, with its prediction under the kind's `field`, or None if it is the bare prediction."""
    given = fields_of(answer)
    if given is None or isinstance(answer, Prediction):
        return given
    kind = KINDS[case.kind]
    if not isinstance(answer, Mapping) and kind.field in given and given.keys() <= ANSWER_FIELDS:
        return given
    # Any dict can be a custom prediction, and "model" alone is an ordinary key for one to have.
    has_reports = "usage" in given or "transcript" in given
    return kind.unwrap(case, given, EXTRAS | REPORTS if has_reports else EXTRAS)


def _without_objects(value: Any) -> Any:
    """Replace each pydantic model or dataclass by the dict of its fields."""
    if isinstance(value, list | tuple):
        return [_without_objects(item) for item in value]
    given = fields_of(value)
    if given is None:
        return value
    return {name: _without_objects(item) for name, item in given.items()}


def _confidence(given: Any) -> float | None:
    confidence: float | None = as_float(given)
    if confidence is not None and not is_probability(confidence):
        raise ValueError(f"the confidence {confidence!r:.80} is not a number from 0 to 1")
    return confidence


def _rationale(given: Any) -> str | None:
    if given is None or isinstance(given, str):
        return given or None
    return json.dumps(given, default=str)


def _cites(given: Any) -> tuple[str, ...]:
    """Return the document ids, each once."""
    if isinstance(given, str):
        given = [given]
    if not isinstance(given, list | tuple | set) or not all(isinstance(cite, str | int | Document) for cite in given):
        raise ValueError("cites must be a list of document ids")
    return tuple(dict.fromkeys(cite.id if isinstance(cite, Document) else str(cite) for cite in given))


def _as_meant(case: Shape, reply: Any) -> CheckedPrediction:
    """Quoted numbers become numbers. An optional field that makes no sense is dropped, and costs no repair."""
    kind = KINDS[case.kind]
    parts = None
    if isinstance(reply, dict):
        parts = kind.unwrap(case, reply, EXTRAS) or kind.unwrap(case, _in_lower_case(reply), EXTRAS)
    given = reply if parts is None else kind.prediction_in(parts)
    answer = kind.coerce(case, given)
    if parts is not None:
        confidence = None
        with suppress(ValueError):
            confidence = cells.number(parts.get("confidence"))
        answer = Prediction(
            **{kind.field: answer},
            confidence=confidence,
            rationale=parts.get("rationale") or parts.get("reasoning"),
            cites=_ids_in(parts.get("cites") or parts.get("citations")),
        )
    prediction = checked_prediction(case, answer)
    prediction.interpolated = kind.count_interpolated(case, given, _CELLS)
    return prediction


def _in_lower_case(reply: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in reply.items()}


def _ids_in(cites: Any) -> list[str]:
    ids = []
    for cite in cites if isinstance(cites, list) else [cites]:
        name = cite.get("id") if isinstance(cite, dict) else cite
        if type(name) in (str, int):
            ids.append(str(name))
    return ids
