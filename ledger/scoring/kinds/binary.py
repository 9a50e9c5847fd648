"""A yes-or-no case. A prediction is a probability, and an outcome is 1, 0 or a share between them."""

from collections.abc import Callable, Sequence
from math import fsum, log
from typing import Any

from ledger.kernel.fields import Shape
from ledger.scoring.cells import Cells
from ledger.scoring.kinds.base import (
    NUMBER_SEAL_WIDTH,
    Example,
    ProbabilityKind,
    YesNo,
    as_float,
    clipped,
    is_probability,
    probability_schema,
)


class Binary(ProbabilityKind):
    name = "binary"
    plain_name = "yes-or-no"
    field = "probability"
    column = "probability"
    prompt_hint = "that the answer is yes, from 0 to 1"
    worst_brier = 1.0

    # Checking and scoring.

    def prediction_problem(self, case: Shape, prediction: Any) -> str | None:
        if not is_probability(prediction):
            return f"{prediction!r:.80} is not a probability from 0 to 1"
        return None

    def outcome_problem(self, case: Shape, outcome: Any) -> str | None:
        if not is_probability(outcome):
            return f"{outcome!r:.80} is not yes, no or a number from 0 to 1"
        return None

    def brier(self, case: Shape, prediction: float, outcome: float) -> float:
        return float((prediction - outcome) ** 2)

    def log_score(self, case: Shape, prediction: float, outcome: float) -> float:
        p = clipped(prediction)
        return float(-outcome * log(p) - (1 - outcome) * log(1 - p))

    def extreme_outcomes(self, case: Shape) -> Sequence[float]:
        return (0.0, 1.0)

    def could_be_a_price(self, outcome: float) -> bool:
        return 0 < outcome < 1

    def uniform(self, case: Shape) -> float:
        return 0.5

    # Sealing and reading.

    def seal_width(self, case: Shape, longest_in_batch: int) -> int:
        return NUMBER_SEAL_WIDTH

    def read_prediction(self, case: Shape, cell: Any, reader: Cells) -> float | None:
        return reader.probability(cell)

    def read_outcome(self, case: Shape, cell: Any, reader: Cells) -> float | None:
        return reader.truth(cell)

    def as_json(self, case: Shape, prediction: Any) -> Any:
        return as_float(prediction)

    def json_schema(self, case: Shape) -> dict[str, Any]:
        return probability_schema()

    # Baselines and means.

    def mean(self, predictions: Sequence[float]) -> float:
        return fsum(predictions) / len(predictions)

    def base_rate(self, examples: Sequence[Example]) -> Callable[[Shape], float]:
        rate = self.mean([example.outcome for example in examples])
        return lambda case: rate

    def aggregate(self, case: Shape, predictions: Sequence[float], middle: Callable[[list[float]], float]) -> float:
        return middle(list(predictions))

    # Diagnostics.

    def yes_no_questions(self, case: Shape, prediction: float, outcome: float) -> list[YesNo]:
        return [YesNo(prediction, outcome)]

    def accuracy(self, prediction: float, outcome: float) -> float:
        if prediction > 0.5:
            return float(outcome)
        if prediction < 0.5:
            return float(1 - outcome)
        return 0.5

    def worst_prediction(self, case: Shape, outcome: float) -> float:
        return 1.0 if outcome < 0.5 else 0.0
