"""The forms that a forecast takes in a file.

Its probabilities may be in a list, rounded, or a bookmaker's odds. Its quantiles may be in a column each, and cross by
rounding. It may also take several rows, with one option, one quantile or one draw in each.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from math import fsum, isclose
from typing import Any

from ledger.files.table import Table
from ledger.kernel.codes import Code
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.scoring import cells
from ledger.scoring.cells import Cells, quantity
from ledger.scoring.kinds.categorical import SUM_TOLERANCE

_MIN_DECIMALS = 2  # 0.5 is taken for 0.50, or 0.5, 0.3 and 0.3 would pass as rounded
_MAX_ROUNDING_ERROR = 0.05  # of a sum, however many options there are
_USUAL_OVERROUND = (0.9, 1.5)  # what the inverses of a whole set of decimal odds sum to
_ROUNDING = 1e-6  # the relative error that a few steps in single precision leave
_ROUNDING_NEAR_ZERO = 1e-14  # of a forecast's largest quantile
# As in 0.05, 5% or q0.05. R puts an X before a name that begins with a digit. Nothing tells what q5 or p10 stands for.
_LEVEL = r"0?[.,][0-9]+|[0-9]{1,2}(?:[.,][0-9]+)? ?%|[1-9](?:[.,][0-9]+)?e-0?[1-4]"
_LEVEL_TITLE = re.compile(rf"(?:q|x|quantile|level)?[ _]?(?P<level>{_LEVEL})", re.IGNORECASE)
_ONE_FORECASTER = "Keep one forecaster's rows with --where, or name each row's with --map forecaster=COLUMN"
_YES_OR_NO = ("yes", "no")


@dataclass
class Adjustments:
    """What was changed in a file's forecasts. The lists have the sums of those that were scaled to 1."""

    uncrossed: int = 0  # forecasts whose quantiles were sorted
    rounded: list[float] = field(default_factory=list)
    on_request: list[float] = field(default_factory=list)
    from_odds: list[float] = field(default_factory=list)

    def explain(self, notes: Notes) -> None:
        if self.uncrossed:
            notes.info(f"Sorted the quantiles of {count(self.uncrossed, 'forecast')}, which crossed only by rounding.")
        if self.rounded:
            notes.info(f"Rescaled {_describe_sums(self.rounded)}, which is 1 but for rounding.")
        if self.on_request:
            notes.info(f"Rescaled {_describe_sums(self.on_request)}.")
        if self.from_odds:
            notes.info(f"Took the margin out of {_describe_sums(self.from_odds)}.")
        least, most = _USUAL_OVERROUND
        if unusual := [total for total in self.from_odds if not least <= total <= most]:
            notes.warn(f"these may not be decimal odds, or some are wrong, in {_describe_sums(unusual)}.")


def _describe_sums(sums: list[float]) -> str:
    ends = dict.fromkeys(f"{total:.6g}" for total in (min(sums), max(sums)))
    return f"{count(len(sums), 'forecast')} whose probabilities summed to {' to '.join(ends)}"


@dataclass(frozen=True)
class ProbabilityCells(Cells):
    """Parses probabilities in files. Agents' answers, and what verification parses again, go through `Cells`."""

    odds: bool = False
    rescale: bool = False
    adjustments: Adjustments = field(default_factory=Adjustments)

    def probability(self, cell: Any) -> float | None:
        if self.odds:
            return self._from_odds(cell)
        try:
            return cells.number(cell, self.percent)
        except ValueError as error:
            if not self.percent and is_above_one(cell):
                raise ValueError(f"{error}. If these are decimal odds, pass --odds") from None
            raise

    def _from_odds(self, cell: Any) -> float | None:
        written = cells.text(cell) or ""
        if written.startswith(("+", "-")) or ("/" in written and not cells.is_null(written)):
            raise ValueError(f'"{written:.60}" looks like American or fractional odds. Give decimal ones, such as 2.5')
        odds = self.quantity(cell)
        if odds is not None and odds <= 1:
            raise ValueError(f"decimal odds are above 1, and {written} is not. For probabilities, drop --odds")
        return None if odds is None else 1 / odds

    def probabilities(self, cell: Any, options: tuple[str, ...]) -> Mapping[Any, Any] | None:
        """Return the probability of each option. The cell may be an object by option, or a list in their order."""
        if isinstance(cell, str) and "|" in cell:
            cell = cells.items(cell)
        if isinstance(cell, list | tuple):
            if not cell:
                return None
            if len(cell) != len(options):
                raise ValueError(f"give one probability for each of the options {list(options)}, and not {len(cell)}")
            cell = dict(zip(options, cell, strict=True))
        elif not isinstance(cell, Mapping) and not cells.is_empty(cell):
            raise ValueError(
                f'give a list in the order of the options, or an object as in {{"{options[0]}": 0.6, ...}}'
            )
        probabilities = super().probabilities(cell, options)
        if probabilities is None or all(probability is None for probability in probabilities.values()):
            return None
        if empty := [option for option, probability in probabilities.items() if probability is None]:
            raise ValueError(f"the probability is empty for {empty}, but not for the other options. Fill it in")
        if lacking := [option for option in options if option not in probabilities]:
            problem = f"the probabilities must name exactly the options {list(options)}, and lack {lacking}"
            if len(probabilities) == 1:
                problem += ". For a row for each option, pass --map option=COLUMN --map probability=COLUMN"
            raise ValueError(problem)
        return self._normalize(probabilities) if len(probabilities) == len(options) else probabilities

    def _normalize(self, probabilities: Mapping[Any, float]) -> Mapping[Any, float]:
        """Scale the probabilities to sum to 1. Raise ValueError unless odds, rounding or --rescale allow that."""
        total = fsum(probabilities.values())
        gap = abs(total - 1)
        if self.odds:
            self.adjustments.from_odds.append(total)
        elif gap <= SUM_TOLERANCE:
            return probabilities
        elif gap <= _max_rounding_error(list(probabilities.values())) + SUM_TOLERANCE:
            self.adjustments.rounded.append(total)
        elif total == 0:
            raise ValueError("every option's probability is 0. Give them a sum of 1")
        elif self.rescale:
            self.adjustments.on_request.append(total)
        else:
            raise ValueError(f"the probabilities sum to {total:.8g}; scale them to sum to 1, or pass --rescale")
        return {option: probability / total for option, probability in probabilities.items()}


def _max_rounding_error(probabilities: list[float]) -> float:
    """Return how far rounding can have moved the sum: half a unit of the last decimal place for each term."""
    decimals = max(-int(Decimal(repr(probability)).as_tuple().exponent) for probability in probabilities)
    return min(len(probabilities) * 0.5 / 10.0 ** min(max(decimals, _MIN_DECIMALS), 20), _MAX_ROUNDING_ERROR)


def is_above_one(cell: Any) -> bool:
    with suppress(ValueError):
        return (cells.quantity(cell, cells.DECIMAL_POINT) or 0) > 1
    return False


@dataclass(frozen=True)
class QuantileCells(Cells):
    """Parses quantiles in files, as `ProbabilityCells` does probabilities."""

    adjustments: Adjustments = field(default_factory=Adjustments)

    def by_level(self, cell: Any, levels: Sequence[float]) -> dict[float, float]:
        by_level = dict(sorted(super().by_level(cell, levels).items()))
        quantiles = sorted(by_level.values())
        if quantiles == list(by_level.values()) or _crossing(by_level) is not None:
            return by_level
        self.adjustments.uncrossed += 1
        return dict(zip(by_level, quantiles, strict=True))


def _crossing(by_level: Mapping[float, float]) -> tuple[float, float] | None:
    """Return two neighbouring levels whose quantiles fall by more than rounding explains, if there are any."""
    near_zero = _ROUNDING_NEAR_ZERO * max(map(abs, by_level.values()))
    for lower, higher in pairwise(sorted(by_level)):
        first, second = by_level[lower], by_level[higher]
        if first > second and not isclose(first, second, rel_tol=_ROUNDING, abs_tol=near_zero):
            return lower, higher
    return None


def template_of_level_columns(titles: Collection[str]) -> str | None:
    """Return a template for --set quantiles, if several columns are named after levels."""
    levels = {title: match["level"] for title in titles if (match := _LEVEL_TITLE.fullmatch(title))}
    if len(levels) < 2:
        return None
    if 0.5 not in map(cells.number, levels.values()):
        levels |= {title: "0.5" for title in titles if title.casefold() == "median"}
    return "{{" + ", ".join(f'"{level}": {{{title}}}' for title, level in levels.items()) + " }}"


def without_empty_levels(quantiles: Any) -> Any:
    """A table has a column for each level of any of its forecasts, and an empty cell where one lacks it."""
    if not isinstance(quantiles, Mapping):
        return quantiles
    return {level: cell for level, cell in quantiles.items() if not (isinstance(cell, str) and cells.is_empty(cell))}


class MultiRowForecasts:
    """Assembles forecasts from rows that hold one number each."""

    def __init__(self, table: Table, ids: list[str]) -> None:
        self._table = table
        self._ids = ids
        self._reader = Cells(percent=table.reading.percent)
        self._has_warned_of_pooling = False

    def by_option(
        self, rows: list[int], options: tuple[str, ...], names: list[Any] | Mapping[int, str], probabilities: list[Any]
    ) -> list[dict[str, Any]]:
        """Return the cells by option, for each forecaster. The first rows of all options go together, and so on."""
        by_option: dict[str, list[Any]] = {option: [] for option in options}
        for row in rows:
            try:
                option = cells.option(names[row], options)
                if option is None:
                    raise ValueError("this cell is empty. Name one of the case's options")
            except ValueError as error:
                raise self._table.error(row, "option", error, Code.INVALID_VALUE) from None
            by_option[option].append(probabilities[row])
        self._require_equal_counts(rows[0], "option", by_option)
        return [dict(zip(options, each, strict=True)) for each in zip(*by_option.values(), strict=False)]

    def probabilities_of_yes(
        self, rows: list[int], names: list[Any], probabilities: list[Any], reader: Cells
    ) -> list[float | None]:
        """Return the probability of yes, for each forecaster. The rows may be for yes, for no or for both."""
        answers = {row: self._yes_or_no(row, names[row]) for row in rows}
        if len(set(answers.values())) > 1:
            pairs = self.by_option(rows, _YES_OR_NO, answers, probabilities)
            return [(reader.probabilities(pair, _YES_OR_NO) or {}).get("yes") for pair in pairs]
        given = [reader.probability(probabilities[row]) for row in rows]
        if answers[rows[0]] == "yes":
            return given
        return [None if each is None else round(1 - each, 15) for each in given]

    def _yes_or_no(self, row: int, cell: Any) -> str:
        """Return "yes" or "no". A row with no option is for yes."""
        word = (cells.label(cell) or "yes").casefold()
        if word in (*cells.YES, "1"):
            return "yes"
        if word in (*cells.NO, "0"):
            return "no"
        problem = (
            f'"{cell!s:.60}" is not yes or no, and case "{self._ids[row]}" is binary. '
            "Keep the rows for yes with --where, and pass --map option= to ignore this column"
        )
        raise self._table.error(row, "option", problem, Code.INVALID_VALUE)

    def _require_equal_counts(self, row: int, field: str, parts: dict[Any, list[Any]]) -> None:
        """Raise InputError if one option or level has more rows than another, unless those only repeat its first."""
        most = max(parts, key=lambda name: len(parts[name]))
        fewest = min(parts, key=lambda name: len(parts[name]))
        only_repeats = all(given and given.count(given[0]) == len(given) for given in parts.values())
        if len(parts[most]) > len(parts[fewest]) and not only_repeats:
            advice = _ONE_FORECASTER if parts[fewest] else "Give each one a row"
            problem = (
                f'"{self._ids[row]}" has {count(len(parts[most]), "row")} for {field} {most}, but '
                f"{len(parts[fewest])} for {field} {fewest}. {advice}"
            )
            raise self._table.error(row, field, problem, Code.INVALID_VALUE)

    def by_level(self, rows: list[int], levels: list[Any], values: list[Any]) -> list[dict[float, float]]:
        """Return the quantiles by level, for each forecaster.

        Several forecasters' rows cannot be told apart, so the lowest of all levels go together, and so on.
        """
        numbers = self._numbers(rows, "value", values)
        if not numbers:
            return []
        by_level = defaultdict(list)
        row_of_level = {}
        for row, number in zip(rows, numbers, strict=True):
            try:
                level = self._reader.level(levels[row])
            except ValueError as error:
                problem = f"{error}. If the file has rows of other types, keep its quantiles with --where"
                raise self._table.error(row, "level", problem, Code.INVALID_VALUE) from None
            by_level[level].append(number)
            row_of_level[level] = row
        self._require_equal_counts(rows[0], "level", by_level)
        ranked = zip(*(sorted(given) for given in by_level.values()), strict=False)
        forecasts = [dict(zip(by_level, quantiles, strict=True)) for quantiles in ranked]
        if len(row_of_level) == len(rows) and (crossing := _crossing(forecasts[0])):
            lower, higher = crossing
            problem = (
                f"quantiles must not decrease, but level {higher} has {forecasts[0][higher]!r}, and level {lower} has "
                f"{forecasts[0][lower]!r} in row {self._table.sheet.numbers[row_of_level[lower]]}"
            )
            raise self._table.error(row_of_level[higher], "value", problem, Code.INVALID_VALUE)
        return forecasts

    def draws(self, rows: list[int], column: list[Any]) -> list[float]:
        if not self._has_warned_of_pooling:
            self._warn_of_pooling(rows)
        return self._numbers(rows, "draw", column)

    def _warn_of_pooling(self, rows: list[int]) -> None:
        """Warn of a column that divides a forecast's draws into a few large sets, as a forecaster or a target does."""
        table = self._table
        own = {table.title(name) for name in table.sources("draw")}
        for title, column in table.sheet.columns.items():
            sizes = Counter(str(column[row]) for row in rows).values()
            if title not in own and 1 < len(sizes) <= min(sizes):
                self._has_warned_of_pooling = True
                table.sheet.notes.warn(
                    f'the draws for "{self._ids[rows[0]]}" have {len(sizes)} values of "{title}", and are pooled as '
                    "one forecast. If those are forecasters, targets or rounds, choose one with --where, under a new "
                    "run name."
                )

    def _numbers(self, rows: list[int], field: str, column: list[Any]) -> list[float]:
        """Return a number for each row, or none at all. A gap is refused, since it is more likely an accident."""
        numbers = []
        empty_rows = []
        for row in rows:
            try:
                number = quantity(column[row], self._table.lone_signs)
            except ValueError as error:
                raise self._table.error(row, field, error, Code.INVALID_VALUE) from None
            if number is None:
                empty_rows.append(row)
            else:
                numbers.append(number)
        if numbers and empty_rows:
            problem = "this cell is empty, unlike the others of its forecast. Fill it in, or remove the row"
            raise self._table.error(empty_rows[0], field, problem, Code.INVALID_VALUE)
        return numbers
