"""Numeric forecasts that take several rows, with one quantile or one draw in each."""

from collections import Counter, defaultdict
from typing import Any

from ledger.cells import Cells, quantity
from ledger.codes import Code
from ledger.errors import InputError
from ledger.files.table import Table
from ledger.text import count


class Parts:
    def __init__(self, table: Table, ids: list[str]) -> None:
        self._table = table
        self._ids = ids
        self._reader = Cells(percent=table.reading.percent)
        self._has_warned_of_pooling = False

    def by_level(self, rows: list[int], levels: list[Any], values: list[Any]) -> list[dict[float, float]]:
        """Several forecasters' rows cannot be told apart. The lowest of each level go together, and so on."""
        numbers = self._numbers(rows, "value", values)
        if not numbers:
            return []
        of_level = defaultdict(list)
        for row, number in zip(rows, numbers, strict=True):
            try:
                of_level[self._reader.level(levels[row])].append(number)
            except ValueError as error:
                raise self._table.fail(row, "level", error, Code.INVALID_VALUE) from None

        most = max(of_level, key=lambda level: len(of_level[level]))
        fewest = min(of_level, key=lambda level: len(of_level[level]))
        only_repeats = all(len(set(given)) == 1 for given in of_level.values())
        if len(of_level[most]) > len(of_level[fewest]) and not only_repeats:
            problem = (
                f'"{self._ids[rows[0]]}" has {count(len(of_level[most]), "row")} for level {most}, but '
                f"{len(of_level[fewest])} for level {fewest}. Keep one forecaster's rows, as with --where"
            )
            raise self._table.fail(rows[0], "level", problem, Code.INVALID_VALUE)
        ranked = zip(*(sorted(given) for given in of_level.values()), strict=False)
        return [dict(zip(of_level, quantiles, strict=True)) for quantiles in ranked]

    def draws(self, rows: list[int], column: list[Any]) -> list[float]:
        if self._table.reading.aggregate in ("median", "mean"):
            raise InputError("a case's draws are all one forecast, so there are none to combine. Drop --aggregate.")
        if not self._has_warned_of_pooling:
            self._warn_of_pooling(rows)
        return self._numbers(rows, "draw", column)

    def _warn_of_pooling(self, rows: list[int]) -> None:
        """A column that parts a forecast's draws into a few large sets may name the forecaster."""
        table = self._table
        own = {table.title(name) for name in table.sources("draw")}
        for title, column in table.sheet.columns.items():
            sizes = Counter(str(column[row]) for row in rows).values()
            if title not in own and 1 < len(sizes) < min(sizes):
                self._has_warned_of_pooling = True
                table.sheet.notes.warn(
                    f'the draws for "{self._ids[rows[0]]}" have {len(sizes)} values of "{title}", and are pooled as '
                    "one forecast. If those are forecasters, choose one with --where, under a new run name."
                )

    def _numbers(self, rows: list[int], field: str, column: list[Any]) -> list[float]:
        """One for each row, or none at all. A gap would otherwise be bridged without a word."""
        numbers = []
        empty_rows = []
        for row in rows:
            try:
                number = quantity(column[row], self._table.lone_signs)
            except ValueError as error:
                raise self._table.fail(row, field, error, Code.INVALID_VALUE) from None
            if number is None:
                empty_rows.append(row)
            else:
                numbers.append(number)
        if numbers and empty_rows:
            problem = "this cell is empty, unlike the others of its forecast. Fill it in, or remove the row"
            raise self._table.fail(empty_rows[0], field, problem, Code.INVALID_VALUE)
        return numbers
