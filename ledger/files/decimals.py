"""Whether a file's 1.234 and 1,234 are about one or about a thousand. Its other numbers can settle that for all."""

import re
from collections.abc import Iterable
from typing import Any

from ledger.files.sheet import Sheet
from ledger.kernel.errors import InputError
from ledger.scoring.cells import DECIMAL_COMMA, DECIMAL_POINT, PLAINLY, LoneSigns

_OF_OPTION = {"point": DECIMAL_POINT, "comma": DECIMAL_COMMA}
_UNCLEAR = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHOWS_A_POINT = re.compile(r"[0-9, ']*\.[0-9]+|[0-9]{1,3}(,[0-9]{3}){2,}")
_SHOWS_A_COMMA = re.compile(r"[0-9. ']*,[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,}")


def lone_signs(sheet: Sheet, numbers: Iterable[Any], option: str | None) -> LoneSigns:
    """From the option, or else from `numbers`, which are the cells of the file's numeric columns."""
    if option is not None:
        if option not in _OF_OPTION:
            raise InputError("the decimal mark is point or comma.")
        return _OF_OPTION[option]
    texts = {cell.strip().lstrip("+-") for cell in numbers if type(cell) is str}
    unclear = {text for text in texts if _UNCLEAR.fullmatch(text)}
    has_points = any(_SHOWS_A_POINT.fullmatch(text) for text in texts - unclear)
    has_commas = any(_SHOWS_A_COMMA.fullmatch(text) for text in texts - unclear)
    if has_points and has_commas:
        return {}
    if not has_points and not has_commas:
        return {} if sheet.separator == ";" else PLAINLY  # semicolons are for places that have a decimal comma

    mark, of_thousands = ("point", ",") if has_points else ("comma", ".")
    if grouped := sorted(text for text in unclear if of_thousands in text):
        meant = grouped[0].replace(of_thousands, "")
        sheet.notes.info(f"Read {grouped[0]} as {meant}, since other numbers of {sheet.name} have a decimal {mark}.")
    return _OF_OPTION[mark]
