"""--where and --where-not."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ledger import cells
from ledger.core.fields import FilterName
from ledger.files.options import Reading

_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?$")


class Filter(NamedTuple):
    option: FilterName
    column: str
    value: Any

    def keeps(self, cell: Any) -> bool:
        is_equal = _equals(cell, self.value)
        return is_equal if self.option == "where" else not is_equal

    def __str__(self) -> str:
        return f"--{self.option} {self.column}={self.value}"


def filters_of(reading: Reading) -> list[Filter]:
    """In the order in which they are applied."""
    filters = [Filter("where", column, value) for column, value in _pairs(reading.where)]
    for column, given in _pairs(reading.where_not):
        values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        filters += [Filter("where-not", column, value) for value in values]
    return filters


def _pairs(given: Any) -> list[tuple[str, Any]]:
    return list(given.items() if isinstance(given, Mapping) else given)


def _equals(cell: Any, wanted: object) -> bool:
    """The words for yes are all alike, and so are those for no. A workbook has a date as its zoneless midnight."""
    try:
        found = cells.label(cell) or ""
        goal = cells.label(wanted) or ""
    except ValueError:
        return False
    if _MIDNIGHT.sub("", found) == _MIDNIGHT.sub("", goal):
        return True
    words = {found.casefold(), goal.casefold()}
    return words <= set(cells.YES) or words <= set(cells.NO) or words in ({"1", "true"}, {"0", "false"})
