"""The row filters --where and --where-not."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from ledger.files.cleanup import signed_label
from ledger.files.sheet import Sheet, normalize_name
from ledger.kernel.errors import InputError
from ledger.kernel.fields import FilterName
from ledger.kernel.text import count, some
from ledger.scoring import cells
from ledger.settings.files import Reading, filter_pairs

_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?$")
_AS_IN_ACCOUNTS = re.compile(r"^\((.*)\)$|^(.*)-$")  # (1) and 1- are -1
# With a leading zero, as in 06, it is a code and no number.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]+)?|\.[0-9]+)([eE][+-][0-9]{1,3})?")


class Filter(NamedTuple):
    """It is about the rows whose cell in a column matches any of the values."""

    option: FilterName
    column: str
    values: tuple[Any, ...]

    def kept_rows(self, column: list[Any], sheet: Sheet) -> list[int]:
        """Return the indexes of the rows that pass, and say in the sheet's notes what may not be as it was meant."""
        texts = [_comparable(cell) for cell in column]
        present = dict.fromkeys(text for text in texts if text is not None)
        for value in self.values:
            self._refuse_a_list(value, column, present)
        matching = [self._matching(value, present, sheet) for value in self.values]
        every_match = set().union(*matching)
        keeps_matches = self.option == "where"
        kept = [row for row, text in enumerate(texts) if (text in every_match) == keeps_matches]
        left_out = len(column) - len(kept)

        has = some(f"{text:.60}" for text in present)
        unmatched = [value for value, found in zip(self.values, matching, strict=True) if not found]
        if keeps_matches and unmatched:
            problem = f"no row of {sheet.name} has {self.column} = {some(unmatched)}. It has {has}. Check --where."
            if not kept:
                raise InputError(problem)
            sheet.notes.warn(problem)
        elif not kept:
            raise InputError(f"{self} leaves no row of {sheet.name}. Check --where-not.")
        elif unmatched:
            sheet.notes.warn(f"{self} matches no row, so it left out nothing. The column has {has}.")
        elif not left_out:
            sheet.notes.info(f"{self} left out nothing, since every remaining row matches.")
        elif not keeps_matches:
            sheet.notes.info(f"{self} left out {count(left_out, 'row')}.")
        return kept

    def _refuse_a_list(self, value: Any, column: list[Any], present: Collection[str]) -> None:
        """Where no cell has a comma, -1,0 is two values, and not the number -1.0."""
        parts = [part.strip() for part in str(value).split(",")]
        is_a_list = len(parts) > 1 and any(_comparable(part) in present for part in parts)
        if is_a_list and not any("," in str(cell) for cell in column):
            one_each = self._replace(values=tuple(parts))
            raise InputError(
                f'--{self.option} takes one value, and no cell of "{self.column}" has a comma. Pass {one_each}'
            )

    def _matching(self, value: Any, present: Collection[str], sheet: Sheet) -> set[str]:
        """Return those of the column's texts that match a value."""
        wanted = _comparable(value)
        if wanted is None:
            return set()
        number = _number(wanted)
        equal = [text for text in present if number is not None and text != wanted and _number(text) == number]
        if equal and wanted in present:  # as the versions 1.1 and 1.10 are two
            if others := [text for text in equal if text not in map(_comparable, self.values)]:
                sheet.notes.warn(
                    f'the column "{self.column}" has both "{wanted}" and {some(others)}, so these were told apart. '
                    f"If they are one number, give --{self.option} for each."
                )
            equal = []
        return {*equal, *(text for text in present if _is_same_word(text, wanted))}

    def __str__(self) -> str:
        return " ".join(f"--{self.option} {self.column}={value}" for value in self.values)


def filters_of(reading: Reading) -> list[Filter]:
    """Return the filters in the order in which they are applied. All that --where gives for one column is one."""
    to_keep: dict[str, Filter] = {}
    for column, value in filter_pairs(reading.where):
        earlier = to_keep.get(normalize_name(column), Filter("where", column, ()))
        to_keep[normalize_name(column)] = earlier._replace(values=(*earlier.values, value))
    to_leave_out = [Filter("where-not", column, (value,)) for column, value in filter_pairs(reading.where_not)]
    return [*to_keep.values(), *to_leave_out]


def _comparable(cell: Any) -> str | None:
    """Return the string by which a cell is compared, or None for one that matches nothing, such as an error cell.

    A workbook has a date as its midnight, with no zone.
    """
    try:
        return _MIDNIGHT.sub("", signed_label(cell) or "")
    except ValueError:
        return None


def _number(text: str) -> Decimal | None:
    digits = _AS_IN_ACCOUNTS.sub(r"-\1\2", text.replace("\N{MINUS SIGN}", "-"))
    return Decimal(digits.replace(",", ".")) if _NUMBER.fullmatch(digits) else None


def _is_same_word(found: str, wanted: str) -> bool:
    """All the words for yes match each other, and so do those for no."""
    if found == wanted:
        return True
    words = {found.casefold(), wanted.casefold()}
    return words <= set(cells.YES) or words <= set(cells.NO) or words in ({"1", "true"}, {"0", "false"})
