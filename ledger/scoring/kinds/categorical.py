"""A case with options. A prediction gives each a probability, and the outcome is one of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from math import fsum, inf, log
from typing import Any

from ledger.kernel.commitments import opening_size
from ledger.kernel.fields import Plan, Shape
from ledger.scoring.cells import Cells
from ledger.scoring.kinds.base import (
    Example,
    ProbabilityKind,
    YesNo,
    as_float,
    clipped,
    is_probability,
    mean_by_key,
    object_schema,
    probability_schema,
)
from ledger.scoring.metrics import Metric, Scorers

Probabilities = dict[str, float]  # a probability for each option

# The extra 1e-12 admits decimals that are exactly 1e-6 off, such as three counts 0.333333.
SUM_TOLERANCE = 1e-6 + 1e-12


class Categorical(ProbabilityKind):
    name = "categorical"
    plain_name = "multiple-choice"
    field = "probabilities"
    column = "probabilities"
    prompt_hint = "an object with a number for each option; they sum to 1"
    worst_brier = 2.0
    metrics = (*ProbabilityKind.metrics, "rps")

    # Checking and scoring.

    def case_problem(self, case: Shape, plan: Plan) -> str | None:
        if len(case.options) < 2 or len(set(case.options)) < len(case.options):
            return "needs two or more distinct options"
        return self._range_problem(case)

    def prediction_problem(self, case: Shape, prediction: Any) -> str | None:
        if not isinstance(prediction, dict) or prediction.keys() != set(case.options):
            return f"the probabilities must name exactly the options {list(case.options)}"
        if not all(is_probability(probability) for probability in prediction.values()):
            return "each option's probability must be a number from 0 to 1"
        total = fsum(prediction.values())
        if abs(total - 1) > SUM_TOLERANCE:
            return f"the probabilities sum to {total:.8g}; scale them to sum to 1"
        return None

    def outcome_problem(self, case: Shape, outcome: Any) -> str | None:
        if outcome not in case.options:
            return f"{outcome!r:.80} is not one of the options {list(case.options)}"
        return None

    def brier(self, case: Shape, prediction: Probabilities, outcome: str) -> float:
        return fsum((probability - _happened(option, outcome)) ** 2 for option, probability in prediction.items())

    def log_score(self, case: Shape, prediction: Probabilities, outcome: str) -> float:
        return -log(clipped(prediction[outcome]))

    def metric(self, plan: Plan, scorers: Scorers, name: str | None = None) -> Metric:
        metric = super().metric(plan, scorers, name)
        if name == "rps":  # whose worst depends on the number of options
            return replace(metric, name="rps", function=_ranked_probability_score, worst=inf)
        return metric

    def extreme_outcomes(self, case: Shape) -> Sequence[str]:
        return case.options

    def uniform(self, case: Shape) -> Probabilities:
        return dict.fromkeys(case.options, 1 / len(case.options))

    # Sealing and reading.

    def seal_width(self, case: Shape, longest_in_batch: int) -> int:
        return max(opening_size(option) for option in case.options)

    def read_prediction(self, case: Shape, cell: Any, reader: Cells) -> Any:
        by_option = reader.probabilities(cell, case.options)
        if by_option is not None and (problem := self.prediction_problem(case, by_option)):
            raise ValueError(problem)
        return by_option

    def read_outcome(self, case: Shape, cell: Any, reader: Cells) -> str | None:
        return reader.option(cell, case.options)

    def as_json(self, case: Shape, prediction: Any) -> Any:
        if isinstance(prediction, Mapping):
            return {option: as_float(probability) for option, probability in prediction.items()}
        return prediction

    def unwrap(self, case: Shape, answer: Mapping[Any, Any], extras: frozenset[str]) -> Mapping[str, Any] | None:
        if answer.keys() == set(case.options):  # even where an option is named "probabilities"
            return None
        return super().unwrap(case, answer, extras)

    def json_schema(self, case: Shape) -> dict[str, Any]:
        return object_schema({option: probability_schema() for option in case.options})

    # Baselines and means.

    def mean(self, predictions: Sequence[Probabilities]) -> Probabilities:
        return mean_by_key(predictions)

    def base_rate(self, examples: Sequence[Example]) -> Callable[[Shape], Probabilities]:
        counts = Counter(example.outcome for example in examples)
        return lambda case: {option: counts[option] / len(examples) for option in sorted(case.options)}

    def aggregate(
        self, case: Shape, predictions: Sequence[Probabilities], middle: Callable[[list[float]], float]
    ) -> Probabilities | None:
        """The options' medians need not sum to 1, so they are normalised."""
        by_option = {option: middle([each[option] for each in predictions]) for option in case.options}
        total = sum(by_option.values())
        if total == 0:
            return None
        return {option: probability / total for option, probability in by_option.items()}

    # Diagnostics.

    def yes_no_questions(self, case: Shape, prediction: Probabilities, outcome: str) -> list[YesNo]:
        return [YesNo(probability, _happened(option, outcome)) for option, probability in prediction.items()]

    def accuracy(self, prediction: Probabilities, outcome: str) -> float:
        highest = max(prediction.values())
        likeliest = [option for option, probability in prediction.items() if probability == highest]
        return 1 / len(likeliest) if outcome in likeliest else 0.0

    def worst_prediction(self, case: Shape, outcome: str) -> Probabilities:
        """Any wrong option is as bad as another, except in a ranked score, where the farthest is the worst."""
        is_in_first_half = case.options.index(outcome) < len(case.options) / 2
        farthest = case.options[-1] if is_in_first_half else case.options[0]
        return dict.fromkeys(case.options, 0.0) | {farthest: 1.0}


def _ranked_probability_score(case: Shape, prediction: Probabilities, outcome: str) -> float:
    """Sum the squared gaps between the cumulative forecast and the cumulative outcome, in the options' order."""
    gaps = accumulate(prediction[option] - _happened(option, outcome) for option in case.options)
    return fsum(gap**2 for gap in gaps)


def _happened(option: str, outcome: str) -> float:
    return 1.0 if option == outcome else 0.0
