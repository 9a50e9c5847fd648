"""What an agent may answer, and the one checked form into which every answer is brought."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ledger.core.fields import Usage
from ledger.core.kinds import KINDS
from ledger.core.kinds.base import Shape, as_float, is_probability
from ledger.running.briefs import Document

# What an agent's dict may hold beside its prediction.
EXTRAS = frozenset({"confidence", "rationale", "reasoning", "cites", "citations"})


@dataclass(frozen=True)
class Prediction:
    """An agent's answer: `probability` for a binary case, `probabilities` by option, or a custom `value`."""

    probability: float | None = None
    probabilities: Mapping[str, float] | None = None
    value: Any = None
    confidence: float | None = None
    rationale: str | None = None
    cites: Sequence[str] = ()


@dataclass(slots=True)
class CheckedPrediction:
    """A prediction of any kind that fits its case, with what `prediction.committed` records beside it."""

    value: Any
    confidence: float | None = None
    rationale: str | None = None
    cites: tuple[str, ...] = ()
    samples: tuple[Any, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    meta: dict[str, Any] | None = None


def checked_prediction(case: Shape, answer: Any) -> CheckedPrediction:
    """From a `Prediction`, a dict of its fields, or the bare prediction. Raises ValueError if it does not fit."""
    kind = KINDS[case.kind]
    parts: Mapping[str, Any] | None = None
    if isinstance(answer, Prediction):
        parts = vars(answer)
    elif isinstance(answer, Mapping):
        parts = kind.unwrap(case, answer, EXTRAS)

    value = kind.as_json(answer if parts is None else parts.get(kind.field))
    if problem := kind.prediction_problem(case, value):
        raise ValueError(problem)
    if parts is None:
        return CheckedPrediction(value)
    return CheckedPrediction(
        value,
        confidence=_confidence(parts.get("confidence")),
        rationale=_rationale(parts.get("rationale") or parts.get("reasoning")),
        cites=_cites(parts.get("cites") or parts.get("citations") or []),
    )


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
    """Document ids, each once."""
    if isinstance(given, str):
        given = [given]
    if not isinstance(given, list | tuple | set) or not all(isinstance(cite, str | int | Document) for cite in given):
        raise ValueError("cites must be a list of document ids")
    return tuple(dict.fromkeys(cite.id if isinstance(cite, Document) else str(cite) for cite in given))
