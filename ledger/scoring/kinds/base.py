"""The interface of a kind of case.

Verification uses only the methods under "Checking and scoring" and "Baselines and means", and `read_prediction`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import fsum, log
from numbers import Real
from typing import Any, NamedTuple

from ledger.kernel.commitments import opening_size
from ledger.kernel.fields import KindName, Plan, Shape
from ledger.scoring.cells import Cells
from ledger.scoring.metrics import Metric, Scorers

CLIP = 1e-6  # the log score clips probabilities to at least this far from 0 and 1
# No float takes more digits to write than the smallest normal one. One more byte is for a sign.
NUMBER_SEAL_WIDTH = opening_size(2.2250738585072014e-308) + 1


class Example(NamedTuple):
    """A training case."""

    case: Shape
    outcome: Any


class YesNo(NamedTuple):
    """A probability, and the extent to which the thing then happened, from 0 to 1."""

    probability: float
    happened: float


class Kind(ABC):
    name: KindName
    plain_name: str  # for a reader who does not know that name
    field: str  # the field of `prediction.committed` that holds its predictions
    column: str  # what a file, or a model's reply, calls its predictions
    other_forms: tuple[str, ...] = ()  # the names under which an agent or a file may give them in another form
    prompt_hint: str  # how a prompt describes a prediction
    has_mean: bool  # whether it has the methods under "Baselines and means"
    is_free_form = False  # whether a prediction can hold any text that the agent likes
    has_range = False  # whether a case has `low`, `high` and `levels`
    default_levels: tuple[float, ...] = ()
    metrics: tuple[str, ...] = ()  # the built-in ones that `metric` gives, by which runs can be compared
    diagnostics: tuple[str, ...] = ()  # what else a replay can compute, with the methods under "Diagnostics"

    @property
    def forms(self) -> tuple[str, ...]:
        return (self.field, *self.other_forms)

    # Checking and scoring. Each `..._problem` method returns what is wrong, or None.

    def case_problem(self, case: Shape, plan: Plan) -> str | None:
        if case.options:
            return f"is {self.name}, so it takes no options"
        return self._range_problem(case)

    def _range_problem(self, case: Shape) -> str | None:
        if case.low is not None or case.high is not None or case.levels:
            return f"is {self.name}, so it takes no low, high or levels"
        return None

    @abstractmethod
    def prediction_problem(self, case: Shape, prediction: Any) -> str | None: ...

    @abstractmethod
    def outcome_problem(self, case: Shape, outcome: Any) -> str | None: ...

    @abstractmethod
    def metric(self, plan: Plan, scorers: Scorers, name: str | None = None) -> Metric:
        """Return the plan's metric for this kind, or the named one if the kind has a choice."""

    @abstractmethod
    def extreme_outcomes(self, case: Shape) -> Sequence[Any]:
        """Return the outcomes under which an answer scores at its extremes, as far as they are known."""

    def could_be_a_price(self, outcome: Any) -> bool:
        """Return whether an outcome has the form of a market's price, and so may be no result at all."""
        return False

    def uniform(self, case: Shape) -> Any:
        """Return the prediction of someone who knows nothing. Every kind with `has_mean` has one."""
        raise NotImplementedError

    def position_in_range(self, case: Shape, outcome: Any) -> float | None:
        """With `has_range`, return where an outcome lies, from 0 at `low` to 1 at `high`, or None if outside."""
        raise NotImplementedError

    # Sealing, and reading what people and agents give.

    @abstractmethod
    def seal_width(self, case: Shape, longest_in_batch: int) -> int:
        """Return the size in bytes to which an opening is padded, so that its length reveals nothing."""

    @abstractmethod
    def read_prediction(self, case: Shape, cell: Any, reader: Cells) -> Any: ...

    def count_interpolated(self, case: Shape, cell: Any, reader: Cells) -> int:
        """Return how many numbers `read_prediction` fills in for a valid cell, between those that it gives."""
        return 0

    @abstractmethod
    def read_outcome(self, case: Shape, cell: Any, reader: Cells) -> Any: ...

    @abstractmethod
    def as_json(self, case: Shape, prediction: Any) -> Any:
        """Return an agent's prediction as it is recorded, or raise ValueError. It may hold NumPy numbers, say."""

    def unwrap(self, case: Shape, answer: Mapping[Any, Any], extras: frozenset[str]) -> Mapping[str, Any] | None:
        """Return an agent's dict as one of `forms` with `extras` beside it, or None if it is the bare prediction."""
        return answer if any(form in answer for form in self.forms) else None

    def prediction_in(self, answer: Mapping[Any, Any]) -> Any:
        """Return the prediction in an answer from `unwrap`, in the form that `as_json` takes."""
        return answer.get(self.field)

    def from_model(self, reply: Any, extras: frozenset[str]) -> Any:
        """Return the part of a language model's JSON that is its answer, or raise ValueError."""
        return reply

    def coerce(self, case: Shape, prediction: Any) -> Any:
        """Convert a language model's prediction to the right form, if it is in another whose meaning is clear."""
        return prediction

    def prompt_note(self, case: Shape) -> str | None:
        """Return what a language model must be told about a case, whatever its prompt."""
        return None

    def abbreviate(self, prediction: Any) -> Any:
        """Abbreviate a prediction for a row of a table."""
        return prediction

    @abstractmethod
    def json_schema(self, case: Shape) -> dict[str, Any] | None:
        """Return the schema of a prediction, for a language model, or None if any JSON will do."""

    # Baselines and means.

    def mean(self, predictions: Sequence[Any]) -> Any:
        raise NotImplementedError

    def base_rate(self, examples: Sequence[Example]) -> Callable[[Shape], Any]:
        """Return a function that predicts a case from these examples. All have the same options."""
        raise NotImplementedError

    def aggregate(self, case: Shape, predictions: Sequence[Any], middle: Callable[[list[float]], float]) -> Any:
        """Combine predictions with `middle`, such as the median. Return None if that gives no valid prediction."""
        return None

    # Diagnostics.

    def yes_no_questions(self, case: Shape, prediction: Any, outcome: Any) -> list[YesNo]:
        """Break a prediction into binary forecasts, for calibration."""
        raise NotImplementedError

    def interval_widths(self, case: Shape) -> list[str]:
        """Return the nominal coverage of each central interval, in percent."""
        raise NotImplementedError

    def intervals_cover(self, case: Shape, prediction: Any, outcome: Any) -> list[bool]:
        """Return whether each central interval covers the outcome, ends included."""
        raise NotImplementedError

    def accuracy(self, prediction: Any, outcome: Any) -> float:
        """Return the credit for the likeliest option. Options that tie share it."""
        raise NotImplementedError

    def worst_prediction(self, case: Shape, outcome: Any) -> Any:
        """Return the prediction to impute for a missing answer, where the plan counts that as the worst."""
        raise NotImplementedError


class ProbabilityKind(Kind):
    """A kind whose predictions are probabilities, scored by brier or log."""

    has_mean = True
    metrics: tuple[str, ...] = ("brier", "log")
    diagnostics = ("accuracy", "auc", "ece", "decomposition")
    worst_brier: float

    @abstractmethod
    def brier(self, case: Shape, prediction: Any, outcome: Any) -> float: ...

    @abstractmethod
    def log_score(self, case: Shape, prediction: Any, outcome: Any) -> float: ...

    def coerce(self, case: Shape, prediction: Any) -> Any:
        try:
            return self.read_prediction(case, prediction, Cells())
        except ValueError:
            return prediction  # for the check to refuse

    def metric(self, plan: Plan, scorers: Scorers, name: str | None = None) -> Metric:
        uniform = plan.missing == "uniform"
        if (name or plan.metric) == "log":
            return Metric(
                name="log", function=self.log_score, worst=-log(CLIP), imputes_uniform=uniform, is_custom=False
            )
        return Metric(
            name="brier", function=self.brier, worst=self.worst_brier, imputes_uniform=uniform, is_custom=False
        )


def is_probability(value: Any) -> bool:
    """Test the exact type, since `isinstance` takes True for an int."""
    return type(value) in (float, int) and 0 <= value <= 1


def clipped(probability: float) -> float:
    return min(max(probability, CLIP), 1 - CLIP)


def mean_by_key(predictions: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of predictions that have a number for each option, or for each level."""
    return {key: fsum(each[key] for each in predictions) / len(predictions) for key in predictions[0]}


def as_float(value: Any) -> Any:
    """Convert any kind of number to a float. Anything else is returned as it is, for a check to refuse."""
    if type(value) is float:
        return value
    if hasattr(value, "shape") and all(length == 1 for length in value.shape):  # an array of one number
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            return float(value)
    return value


def probability_schema() -> dict[str, Any]:
    return {"type": "number", "minimum": 0, "maximum": 1}


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of an object with exactly these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
