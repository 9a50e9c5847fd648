"""The row filters --where and --where-not."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ledger.kernel.fields import FilterName
from ledger.scoring import cells
from ledger.settings.files import Reading, filter_pairs

_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?$")


class Filter(NamedTuple):
    option: FilterName
    column: str
    value: Any

    def kept_rows(self, column: list[Any]) -> list[int]:
        """Return the indexes of the rows that pass."""
        wanted = _comparable(self.value)
        keeps_matches = self.option == "where"
        return [row for row, cell in enumerate(column) if _matches(_comparable(cell), wanted) == keeps_matches]

    def __str__(self) -> str:
        return f"--{self.option} {self.column}={self.value}"


def filters_of(reading: Reading) -> list[Filter]:
    """Return the filters in the order in which they are applied."""
    filters = [Filter("where", column, value) for column, value in filter_pairs(reading.where)]
    for column, given in filter_pairs(reading.where_not):
        values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        filters += [Filter("where-not", column, value) for value in values]
    return filters


def _comparable(cell: Any) -> str | None:
    """Return the string by which a cell is compared, or None for one that matches nothing, such as an error cell.

    A workbook has a date as its midnight, with no zone.
    """
    try:
        return _MIDNIGHT.sub("", cells.label(cell) or "")
    except ValueError:
        return None


def _matches(found: str | None, wanted: str | None) -> bool:
    """Return whether two values match. All the words for yes match each other, and so do those for no."""
    if found is None or wanted is None:
        return False
    if found == wanted:
        return True
    words = {found.casefold(), wanted.casefold()}
    return words <= set(cells.YES) or words <= set(cells.NO) or words in ({"1", "true"}, {"0", "false"})
