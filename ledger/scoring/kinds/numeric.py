"""A case whose outcome is a number. It fixes a range and quantile levels, and a prediction has a quantile for each."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import fsum, inf
from typing import Any, NamedTuple

from ledger.kernel.fields import LARGEST, Plan, Shape
from ledger.scoring.cells import Ambiguous, Cells
from ledger.scoring.kinds.base import NUMBER_SEAL_WIDTH, Example, Kind, YesNo, mean_by_key, object_schema
from ledger.scoring.kinds.quantiles import (
    DEFAULT_LEVELS,
    Points,
    Quantiles,
    interpolate,
    level_names,
    levels_problem,
    points_of_cdf,
    points_of_draws,
    points_of_quantiles,
    quantiles_at,
)
from ledger.scoring.metrics import Metric, Scorers

# The outcomes that say only on which side of the range the number lies.
BELOW = "below"
ABOVE = "above"

_MIN_EXAMPLES = 10  # training cases with one range, for a base rate of their own


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, case: Shape) -> "Range":
        assert case.low is not None and case.high is not None, "no numeric case is declared without them"
        return cls(case.low, case.high)

    def clipped(self, value: float | str) -> float:
        if isinstance(value, str):
            return self.low if value == BELOW else self.high
        return min(max(value, self.low), self.high)

    def fraction_below(self, value: float | str) -> float:
        return (self.clipped(value) - self.low) / (self.high - self.low)


class Numeric(Kind):
    name = "numeric"
    plain_name = "numeric"
    field = "quantiles"
    column = "quantiles"
    other_forms = ("draws", "cdf")
    prompt_hint = "an object with a number for each level; they never decrease"
    has_mean = True
    has_range = True
    default_levels = DEFAULT_LEVELS
    metrics = ("scaled-wis", "wis")
    diagnostics = ("coverage", "ece")

    # Checking and scoring.

    def case_problem(self, case: Shape, plan: Plan) -> str | None:
        if case.options:
            return "is numeric, so it takes no options"
        if case.low is None or case.high is None:
            return "is numeric, so it needs a low and a high"
        if not -LARGEST <= case.low < case.high <= LARGEST:
            return f"needs its low to be less than its high, but has {case.low!r} and {case.high!r}"
        return levels_problem(case.levels)

    def prediction_problem(self, case: Shape, prediction: Any) -> str | None:
        names = level_names(case.levels)
        if not isinstance(prediction, dict) or prediction.keys() != set(names):
            return f"the quantiles must name exactly the levels {', '.join(names)}"
        quantiles = [prediction[name] for name in names]
        if not all(_is_quantity(quantile) for quantile in quantiles):
            return "each quantile must be a number"
        if quantiles != sorted(quantiles):
            return "quantiles must not decrease"
        return None

    def outcome_problem(self, case: Shape, outcome: Any) -> str | None:
        if not _is_quantity(outcome) and outcome not in (BELOW, ABOVE):
            return f'{outcome!r:.80} is not a number, "{BELOW}" or "{ABOVE}"'
        return None

    def metric(self, plan: Plan, scorers: Scorers, name: str | None = None) -> Metric:
        uniform = plan.missing == "uniform"
        if name == "wis":
            return Metric(name="wis", function=_wis, worst=inf, imputes_uniform=uniform, is_custom=False)
        return Metric(
            name="scaled-wis",
            function=_scaled_wis,
            worst=1.0,
            imputes_uniform=uniform,
            is_custom=False,
            unclipped=_unclipped_wis,
        )

    def extreme_outcomes(self, case: Shape) -> Sequence[float]:
        return Range.of(case)

    def uniform(self, case: Shape) -> Quantiles:
        return quantiles_at(case.levels, Points([0, 1], Range.of(case)))

    def position_in_range(self, case: Shape, outcome: float | str) -> float | None:
        span = Range.of(case)
        return span.fraction_below(outcome) if span.clipped(outcome) == outcome else None

    # Sealing and reading.

    def seal_width(self, case: Shape, longest_in_batch: int) -> int:
        return NUMBER_SEAL_WIDTH

    def read_prediction(self, case: Shape, cell: Any, reader: Cells) -> Quantiles | None:
        """The cell has quantiles by level, or is an object that names its form, such as {"draws": [...]}."""
        forms = self._forms_in(reader.structure(cell), reader)
        if not forms:
            return None
        if len(forms) > 1:
            raise ValueError(f"it has both {' and '.join(forms)}. Give one of them")
        ((form, given),) = forms.items()
        return quantiles_at(case.levels, _points(case, form, given, reader))

    def count_interpolated(self, case: Shape, cell: Any, reader: Cells) -> int:
        """Draws and a cdf give the whole distribution, and a list has every level."""
        given = reader.structure(self._forms_in(reader.structure(cell), reader).get(self.field))
        if not isinstance(given, Mapping):
            return 0
        named = zip(case.levels, level_names(case.levels), strict=True)
        missing = {level for level, name in named if level not in given and name not in given}
        return len(missing - set(map(reader.level, given))) if missing else 0  # they may be written otherwise

    def _forms_in(self, given: Any, reader: Cells) -> dict[str, Any]:
        if reader.is_empty(given):
            return {}
        if isinstance(given, Mapping):
            if given.keys() <= set(self.forms):
                return {form: cell for form, cell in given.items() if not reader.is_empty(cell)}
            if not any(str(name).isalpha() for name in given):
                return {self.field: given}
        raise ValueError(
            'give quantiles by level, such as {"0.1": 3, "0.5": 7, "0.9": 12}, '
            'or say that a list is "quantiles", "draws" or a "cdf"'
        )

    def read_outcome(self, case: Shape, cell: Any, reader: Cells) -> float | str | None:
        word = (reader.text(cell) or "").casefold()
        span = Range.of(case)
        if word in (BELOW, "below_lower_bound"):
            return BELOW
        if word in (ABOVE, "above_upper_bound"):
            return ABOVE
        if word.startswith("<") and reader.quantity(word[1:]) == span.low:
            return BELOW
        if word.startswith(">") and reader.quantity(word[1:]) == span.high:
            return ABOVE
        try:
            number = reader.quantity(cell)
        except Ambiguous:
            raise
        except ValueError as error:
            raise ValueError(f'{error}. An outcome outside the range may be "{BELOW}" or "{ABOVE}"') from None
        if number is not None and not _is_quantity(number):  # once sealed, it could never be revealed
            raise ValueError(f'{number:g} is too large to score. Write "{BELOW}" or "{ABOVE}"')
        return number

    def prediction_in(self, answer: Mapping[Any, Any]) -> Any:
        return {form: answer.get(form) for form in self.forms}

    def as_json(self, case: Shape, prediction: Any) -> Quantiles:
        quantiles = self.read_prediction(case, prediction, Cells())
        if quantiles is None:
            raise ValueError('the answer has no "quantiles", "draws" or "cdf"')
        return quantiles

    def coerce(self, case: Shape, prediction: Any) -> Quantiles:
        return self.as_json(case, prediction)

    def prompt_note(self, case: Shape) -> str:
        low, high = (repr(end).removesuffix(".0") for end in Range.of(case))
        return (
            f"The outcome is a number, and is scored within the range {low} to {high}. "
            "For each of these levels, give the value that the outcome has that chance not to exceed: "
            f"{', '.join(level_names(case.levels))}."
        )

    def json_schema(self, case: Shape) -> dict[str, Any]:
        return object_schema({name: {"type": "number"} for name in level_names(case.levels)})

    def abbreviate(self, prediction: Quantiles) -> str:
        levels = sorted(prediction, key=float)
        lowest, highest = levels[0], levels[-1]
        interval = f"{_width(float(lowest))}%: {prediction[lowest]:.6g} to {prediction[highest]:.6g}"
        return f"median {prediction['0.5']:.6g} ({interval})"

    # Baselines and means.

    def mean(self, predictions: Sequence[Quantiles]) -> Quantiles:
        return mean_by_key(predictions)

    def base_rate(self, examples: Sequence[Example]) -> Callable[[Shape], Quantiles]:
        """Treat the outcomes as draws, each scaled to its own case's range."""
        by_range = defaultdict(list)
        for case, outcome in examples:
            span = Range.of(case)
            by_range[span].append(span.fraction_below(outcome))
        of_all = points_of_draws([share for shares in by_range.values() for share in shares])
        of_range = {span: points_of_draws(shares) for span, shares in by_range.items() if len(shares) >= _MIN_EXAMPLES}

        def rate(case: Shape) -> Quantiles:
            span = Range.of(case)
            shares = quantiles_at(case.levels, of_range.get(span, of_all))
            return {name: interpolate(span.low, span.high, share) for name, share in shares.items()}

        return rate

    def aggregate(
        self, case: Shape, predictions: Sequence[Quantiles], middle: Callable[[list[float]], float]
    ) -> Quantiles:
        return {name: middle([each[name] for each in predictions]) for name in level_names(case.levels)}

    # Diagnostics.

    def yes_no_questions(self, case: Shape, prediction: Quantiles, outcome: float | str) -> list[YesNo]:
        """Ask whether the outcome is below each quantile. A tie counts half."""
        quantiles, number = _censored(case, prediction, outcome)
        questions = []
        for level, quantile in zip(case.levels, quantiles, strict=True):
            questions.append(YesNo(level, 0.5 if number == quantile else float(number < quantile)))
        return questions

    def interval_widths(self, case: Shape) -> list[str]:
        return [_width(level) for level in case.levels if level < 0.5]

    def intervals_cover(self, case: Shape, prediction: Quantiles, outcome: float | str) -> list[bool]:
        quantiles, number = _censored(case, prediction, outcome)
        return [quantiles[rank] <= number <= quantiles[-1 - rank] for rank in range(len(quantiles) // 2)]

    def worst_prediction(self, case: Shape, outcome: float | str) -> Quantiles:
        span = Range.of(case)
        far_end = span.high if span.fraction_below(outcome) < 0.5 else span.low
        return dict.fromkeys(level_names(case.levels), far_end)


def _is_quantity(value: Any) -> bool:
    """Test the exact type, since `isinstance` takes True for an int."""
    return type(value) in (float, int) and -LARGEST <= value <= LARGEST


def _width(level: float) -> str:
    """Return the nominal coverage, in percent, of the central interval that begins at a level."""
    return f"{100 - 200 * level:g}"


def _points(case: Shape, form: str, cell: Any, reader: Cells) -> Points:
    if form == "quantiles":
        return points_of_quantiles(reader.by_level(cell, case.levels))
    numbers = reader.quantities(cell) if form == "draws" else reader.cdf(cell)
    if len(numbers) < 2:
        raise ValueError(f'"{form}" must be a list of two or more numbers')
    if form == "draws":
        return points_of_draws(numbers)
    return points_of_cdf(numbers, *Range.of(case))


def _mean_loss(levels: Sequence[float], quantiles: Sequence[float], outcome: float) -> float:
    """Return the mean over the levels of twice the pinball loss."""
    losses = []
    for level, quantile in zip(levels, quantiles, strict=True):
        if outcome < quantile:
            losses.append((1 - level) * (quantile - outcome))
        else:
            losses.append(level * (outcome - quantile))
    return 2 * fsum(losses) / len(levels)


def _scaled_wis(case: Shape, prediction: Quantiles, outcome: float | str) -> float:
    """It is a proper score from 0 to 1, and unlike `wis` it can be averaged over questions in different units."""
    span = Range.of(case)
    quantiles = [span.fraction_below(prediction[name]) for name in level_names(case.levels)]
    loss = _mean_loss(case.levels, quantiles, span.fraction_below(outcome))
    return min(loss, 1.0)  # rounding must not pass the maximum


def _unclipped_wis(case: Shape, prediction: Quantiles, outcome: float | str) -> float:
    span = Range.of(case)
    return min(_wis(case, prediction, outcome) / (span.high - span.low), LARGEST)


def _wis(case: Shape, prediction: Quantiles, outcome: float | str) -> float:
    return _mean_loss(case.levels, *_censored(case, prediction, outcome))


def _censored(case: Shape, prediction: Quantiles, outcome: float | str) -> tuple[list[float], float]:
    """Return the quantiles and the outcome. If that is only known to lie beyond an end, clip all to that end.

    The `wis` and the unclipped score of such a case may then be too low, but never too high.
    """
    span = Range.of(case)
    quantiles = [prediction[name] for name in level_names(case.levels)]
    if not isinstance(outcome, str):
        return quantiles, outcome
    if outcome == BELOW:
        return [max(quantile, span.low) for quantile in quantiles], span.low
    return [min(quantile, span.high) for quantile in quantiles], span.high
