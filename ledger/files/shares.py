"""Probabilities as exports have them: in a list, rounded, or as a bookmaker's odds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from math import fsum
from typing import Any

from ledger.kernel.text import count
from ledger.results import Notes
from ledger.scoring import cells
from ledger.scoring.cells import Cells
from ledger.scoring.kinds.categorical import SUM_TOLERANCE

_FEWEST_DECIMALS = 2  # 0.5 is taken for 0.50, or 0.5, 0.3 and 0.3 would pass as rounded
_MOST_ROUNDING = 0.05  # of a sum, however many options there are
_USUAL_BOOK = (0.9, 1.5)  # what the inverses of a whole set of decimal odds sum to


@dataclass
class Rescalings:
    """The sums of the forecasts that were scaled to 1."""

    rounded: list[float] = field(default_factory=list)
    on_request: list[float] = field(default_factory=list)
    of_odds: list[float] = field(default_factory=list)

    def explain(self, notes: Notes) -> None:
        if self.rounded:
            notes.info(f"Rescaled {_summing_to(self.rounded)}, which is 1 but for rounding.")
        if self.on_request:
            notes.info(f"Rescaled {_summing_to(self.on_request)}.")
        if self.of_odds:
            notes.info(f"Took the margin out of {_summing_to(self.of_odds)}.")
        least, most = _USUAL_BOOK
        if unusual := [total for total in self.of_odds if not least <= total <= most]:
            notes.warn(f"these may not be decimal odds, or some are wrong, in {_summing_to(unusual)}.")


def _summing_to(sums: list[float]) -> str:
    ends = dict.fromkeys(f"{total:.6g}" for total in (min(sums), max(sums)))
    return f"{count(len(sums), 'forecast')} whose probabilities summed to {' to '.join(ends)}"


@dataclass(frozen=True)
class ExportedCells(Cells):
    """For files alone. What agents answer, and what verification reads again, is read by `Cells` itself."""

    odds: bool = False
    rescale: bool = False
    rescalings: Rescalings = field(default_factory=Rescalings)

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
        if written.startswith(("+", "-")) or ("/" in written and not cells.is_nothing(written)):
            raise ValueError(f'"{written:.60}" looks like American or fractional odds. Give decimal ones, such as 2.5')
        odds = self.quantity(cell)
        if odds is not None and odds <= 1:
            raise ValueError(f"decimal odds are above 1, and {written} is not. For probabilities, drop --odds")
        return None if odds is None else 1 / odds

    def shares(self, cell: Any, options: tuple[str, ...]) -> Mapping[Any, Any] | None:
        """Besides an object by option, the cell may be a list in their order."""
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
        shares = super().shares(cell, options)
        if shares is None or all(share is None for share in shares.values()):
            return None
        if empty := [option for option, share in shares.items() if share is None]:
            raise ValueError(f"the probability is empty for {empty}, but not for the other options. Fill it in")
        if lacking := [option for option in options if option not in shares]:
            problem = f"the probabilities must name exactly the options {list(options)}, and lack {lacking}"
            if len(shares) == 1:
                problem += ". For a row for each option, pass --map option=COLUMN --map probability=COLUMN"
            raise ValueError(problem)
        return self._summing_to_one(shares) if len(shares) == len(options) else shares

    def _summing_to_one(self, shares: Mapping[Any, float]) -> Mapping[Any, float]:
        total = fsum(shares.values())
        gap = abs(total - 1)
        if self.odds:
            self.rescalings.of_odds.append(total)
        elif gap <= SUM_TOLERANCE:
            return shares
        elif gap <= _rounding_of(list(shares.values())) + SUM_TOLERANCE:
            self.rescalings.rounded.append(total)
        elif total == 0:
            raise ValueError("every option's probability is 0. Give them a sum of 1")
        elif self.rescale:
            self.rescalings.on_request.append(total)
        else:
            raise ValueError(f"the probabilities sum to {total:.8g}; scale them to sum to 1, or pass --rescale")
        return {option: share / total for option, share in shares.items()}


def _rounding_of(shares: list[float]) -> float:
    """How far rounding can have moved their sum: half a unit of the last decimal place for each."""
    decimals = max(-int(Decimal(repr(share)).as_tuple().exponent) for share in shares)
    return min(len(shares) * 0.5 / 10.0 ** min(max(decimals, _FEWEST_DECIMALS), 20), _MOST_ROUNDING)


def is_above_one(cell: Any) -> bool:
    with suppress(ValueError):
        return (cells.quantity(cell, cells.DECIMAL_POINT) or 0) > 1
    return False
