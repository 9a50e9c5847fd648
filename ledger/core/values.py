"""What makes a prediction or an outcome fit its case, and the commitment that seals an outcome."""

from functools import lru_cache
from hashlib import sha256
from math import fsum
from typing import Any, Protocol

from ledger import jsontext
from ledger.core import events as ev

SUM_TOLERANCE = 1e-6
FIELD_OF: dict[ev.Kind, str] = {"binary": "probability", "categorical": "probabilities", "custom": "value"}


class Shape(Protocol):
    """A declared case, or its brief."""

    @property
    def kind(self) -> ev.Kind: ...
    @property
    def options(self) -> tuple[str, ...]: ...


def is_probability(value: Any) -> bool:
    return type(value) in (float, int) and 0 <= value <= 1


def prediction_problem(spec: Shape, value: Any) -> str | None:
    if spec.kind == "binary":
        return None if is_probability(value) else f"{value!r:.80} is not a probability from 0 to 1"
    if spec.kind == "custom":
        return "the prediction is missing" if value is None else None
    if not isinstance(value, dict) or value.keys() != set(spec.options):
        return f"the probabilities must name exactly the options {list(spec.options)}"
    if not all(map(is_probability, value.values())):
        return "each option's probability must be a number from 0 to 1"
    total = fsum(value.values())
    # The slack admits decimals that are exactly 1e-6 off, such as three times 0.333333.
    return (
        None
        if abs(total - 1) <= SUM_TOLERANCE + 1e-12
        else f"the probabilities sum to {total:.8g}; scale them to sum to 1"
    )


def outcome_problem(spec: ev.Declared, value: Any) -> str | None:
    if spec.kind == "binary":
        return None if is_probability(value) else f"{value!r:.80} is not yes, no or a number from 0 to 1"
    if spec.kind == "custom":
        return "the outcome is missing" if value is None else None
    return None if value in spec.options else f"{value!r:.80} is not one of the options {list(spec.options)}"


def mean_prediction(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {option: fsum(value[option] for value in values) / len(values) for option in values[0]}
    return fsum(values) / len(values)


def opening_of(value: Any, resolved_on: str | None) -> bytes:
    return jsontext.dumps({"outcome": value, "resolved_on": resolved_on})


@lru_cache(maxsize=512)
def read_opening(text: str) -> ev.Opening:
    jsontext.loads(text.encode())
    opening: ev.Opening = ev.decode_opening(text)
    return opening


def commitment(genesis: bytes, case: str, salt: bytes, opening: bytes) -> str:
    name = case.encode()
    parts = (b"eval-ledger/outcome/v1\0", genesis, len(name).to_bytes(4, "big"), name, salt, opening)
    return sha256(b"".join(parts)).hexdigest()
