"""Whether a file's 1.234 and 1,234 are about one or about a thousand. Its other numbers can settle that for all."""

import re

from ledger.cells import DECIMAL_COMMA, DECIMAL_POINT, PLAINLY, LoneSigns
from ledger.errors import InputError
from ledger.files.sheet import Sheet

_OF_OPTION = {"point": DECIMAL_POINT, "comma": DECIMAL_COMMA}
_UNCLEAR = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHOWS_A_POINT = re.compile(r"[0-9, ']*\.[0-9]+|[0-9]{1,3}(,[0-9]{3}){2,}")
_SHOWS_A_COMMA = re.compile(r"[0-9. ']*,[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,}")


def lone_signs(sheet: Sheet, option: str | None) -> LoneSigns:
    if option is not None:
        if option not in _OF_OPTION:
            raise InputError("the decimal mark is point or comma.")
        return _OF_OPTION[option]
    texts = {cell.strip().lstrip("+-") for column in sheet.columns.values() for cell in column if type(cell) is str}
    clear = [text for text in texts if not _UNCLEAR.fullmatch(text)]
    has_points = any(_SHOWS_A_POINT.fullmatch(text) for text in clear)
    has_commas = any(_SHOWS_A_COMMA.fullmatch(text) for text in clear)
    if has_points and has_commas:
        return {}
    if has_points or has_commas:
        return DECIMAL_POINT if has_points else DECIMAL_COMMA
    return {} if sheet.separator == ";" else PLAINLY  # semicolons are for places that have a decimal comma
