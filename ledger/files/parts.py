"""Forecasts that take several rows, with one option, one quantile or one draw in each."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ledger.files.table import Table
from ledger.kernel.codes import Code
from ledger.kernel.text import count
from ledger.scoring import cells
from ledger.scoring.cells import Cells, quantity

_YES_OR_NO = ("yes", "no")


class Parts:
    def __init__(self, table: Table, ids: list[str]) -> None:
        self._table = table
        self._ids = ids
        self._reader = Cells(percent=table.reading.percent)
        self._has_warned_of_pooling = False

    def by_option(
        self, rows: list[int], options: tuple[str, ...], names: list[Any] | Mapping[int, str], shares: list[Any]
    ) -> list[dict[str, Any]]:
        """The cells by option. Of several forecasters' rows, the first of each option go together, and so on."""
        of_option: dict[str, list[Any]] = {option: [] for option in options}
        for row in rows:
            try:
                option = cells.option(names[row], options)
                if option is None:
                    raise ValueError("this cell is empty. Name one of the case's options")
            except ValueError as error:
                raise self._table.fail(row, "option", error, Code.INVALID_VALUE) from None
            of_option[option].append(shares[row])
        self._require_as_many_of_each(rows[0], "option", of_option)
        return [dict(zip(options, each, strict=True)) for each in zip(*of_option.values(), strict=False)]

    def chances_of_yes(self, rows: list[int], names: list[Any], shares: list[Any], reader: Cells) -> list[float | None]:
        """For a binary case, whose rows may be for yes, for no or for both."""
        answers = {row: self._answer(row, names[row]) for row in rows}
        if len(set(answers.values())) > 1:
            pairs = self.by_option(rows, _YES_OR_NO, answers, shares)
            return [(reader.shares(pair, _YES_OR_NO) or {}).get("yes") for pair in pairs]
        chances = [reader.probability(shares[row]) for row in rows]
        if answers[rows[0]] == "yes":
            return chances
        return [None if chance is None else round(1 - chance, 15) for chance in chances]

    def _answer(self, row: int, cell: Any) -> str:
        """A row with no option is for yes."""
        word = (cells.label(cell) or "yes").casefold()
        if word in (*cells.YES, "1"):
            return "yes"
        if word in (*cells.NO, "0"):
            return "no"
        problem = (
            f'"{cell!s:.60}" is not yes or no, and case "{self._ids[row]}" is binary. '
            "Keep the rows for yes with --where, and pass --map option= to ignore this column"
        )
        raise self._table.fail(row, "option", problem, Code.INVALID_VALUE)

    def _require_as_many_of_each(self, row: int, field: str, parts: dict[Any, list[Any]]) -> None:
        """Unless the further rows only repeat the first."""
        most = max(parts, key=lambda name: len(parts[name]))
        fewest = min(parts, key=lambda name: len(parts[name]))
        only_repeats = all(given and given.count(given[0]) == len(given) for given in parts.values())
        if len(parts[most]) > len(parts[fewest]) and not only_repeats:
            advice = "Keep one forecaster's rows, as with --where" if parts[fewest] else "Give each one a row"
            problem = (
                f'"{self._ids[row]}" has {count(len(parts[most]), "row")} for {field} {most}, but '
                f"{len(parts[fewest])} for {field} {fewest}. {advice}"
            )
            raise self._table.fail(row, field, problem, Code.INVALID_VALUE)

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
        self._require_as_many_of_each(rows[0], "level", of_level)
        ranked = zip(*(sorted(given) for given in of_level.values()), strict=False)
        return [dict(zip(of_level, quantiles, strict=True)) for quantiles in ranked]

    def draws(self, rows: list[int], column: list[Any]) -> list[float]:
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
