"""Parsing one cell as a string, a number or an option. An empty cell gives None, and a bad one raises ValueError.

Files are read with these functions. So is the cell that a `column:` baseline predicts, which a replay parses again.
The value that a cell parses to must therefore never change.
"""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

from ledger.kernel import jsontext

_NUMBER = re.compile(r"([+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?) ?(%?)")
_PLAIN_QUANTITY = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Digits in threes with one separator, then perhaps decimals after another.
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9][0-9]{0,2}(?P<by>[,. '\u2019])[0-9]{3}((?P=by)[0-9]{3})*)(?!(?P=by))(?P<rest>[.,][0-9]+)?"
)
_NOT_FINITE = re.compile(r"nan|-?inf(inity)?", re.IGNORECASE)
_INTEGER_AS_FLOAT = re.compile(r"[0-9]+[.,]0")
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|FORMULA-WITH-NO-SAVED-VALUE)")
_NULL_WORDS = {"n/a", "na", "null", "none"}
YES = ("yes", "y", "true", "wahr", "vrai")
NO = ("no", "n", "false", "falsch", "faux")
_TRUTH = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)
# Not all of NFKC, which would make 102 of a 10 squared.
_FROM_FULL_WIDTH = {ord(sign) + 0xFEE0: sign for sign in "0123456789.,+-"}
_TOLERANCE = 1e-6
_EXACT_BELOW = 1e15  # from here up, a spreadsheet or a float may have lost digits

# What a lone point or comma before three digits stands for, as in 1.234 and 1,234. One that is not listed is refused.
LoneSigns = Mapping[str, str]
DECIMAL_POINT = {".": ".", ",": ""}
DECIMAL_COMMA = {".": "", ",": "."}
DEFAULT_LONE_SIGNS = {".": "."}


class Ambiguous(ValueError):
    """A cell can be read in several ways, and an option says which one applies to its whole file."""


def text(cell: Any) -> str | None:
    """Parse a cell as a stripped, normalised string."""
    if cell is None:
        return None
    found = (cell if type(cell) is str else _as_string(cell)).strip()
    if not found.isascii():
        found = unicodedata.normalize("NFC", found).replace("\xa0", " ")
        found.encode()  # raises on a lone surrogate, which could not be stored
    if found.startswith("#") and _SPREADSHEET_ERROR.fullmatch(found):
        raise ValueError(f"{found} is a spreadsheet's error. Mend the cell and save the file again")
    return found or None


def _is_date(cell: Any) -> bool:
    return hasattr(cell, "isoformat")


def _as_string(cell: Any) -> str:
    """Format a cell that is not a string as a CSV file would have it."""
    if _is_date(cell):
        return str(cell.isoformat())
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_BELOW:
        return str(int(cell))
    if isinstance(cell, dict | list | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def label(cell: Any) -> str | None:
    """Parse an id or another name. A spreadsheet's 17.0 is 17, and its 1.23457E+15 has lost digits."""
    if type(cell) is list or type(cell) is dict:
        raise ValueError("this is a list or an object, where one name is needed. Give each case a row of its own")
    found = text(cell)
    if found and found[0].isdigit():
        if _INTEGER_AS_FLOAT.fullmatch(found):
            return found[:-2]
        if _ROUNDED_ID.fullmatch(found) or (isinstance(cell, float) and abs(cell) >= _EXACT_BELOW):
            raise ValueError(f"a spreadsheet has rounded this id to {found}. Format the column as text")
    return found


def is_null(found: str | None) -> bool:
    return found is None or found.casefold() in _NULL_WORDS


def number(cell: Any, percent: bool = False) -> float | None:
    """Parse a number from 0 to 1. With `percent`, a bare number is a percentage."""
    # Nearly every cell of a large file looks like 0.25, so it has a fast path.
    if type(cell) is str and not percent and len(cell) < 40 and cell.startswith("0.") and cell[2:].isdecimal():
        return float(cell)
    found = repr(float(cell)) if isinstance(cell, Real) and not isinstance(cell, int) else text(cell)
    if found is None or is_null(found):
        return None
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", found))
    if not match:
        raise ValueError(f'"{found:.60}" is not a number from 0 to 1')
    digits, percent_sign = match.groups()
    exact = Decimal(digits.replace(",", "."))  # in decimal, so that 7% is exactly the float that 0.07 is
    value = float(exact.scaleb(-2 if percent or percent_sign else 0)) + 0.0  # adding 0.0 turns -0.0 into 0.0
    if not 0 <= value <= 1:
        problem = f"{found} is not a number from 0 to 1"
        if 1 < value <= 100 and not percent:
            problem += ". If it is a percentage, write it with % or pass --percent"
        raise ValueError(problem)
    return value


def quantity(cell: Any, lone_signs: LoneSigns = DEFAULT_LONE_SIGNS) -> float | None:
    """Parse any finite number, such as -12.5, 1e6, 1,234.5 or 12,5. Adding 0.0 turns -0.0 into 0.0."""
    if type(cell) is float and math.isfinite(cell):
        return cell + 0.0
    found = text(cell)
    if found is None or is_null(found):
        return None
    digits = re.sub(r"\s", " ", found).replace("\N{MINUS SIGN}", "-").translate(_FROM_FULL_WIDTH)
    if type(cell) is str and (grouped := _GROUPED.fullmatch(digits)):
        sign = grouped["by"]
        if grouped["rest"] is not None or digits.count(sign) > 1 or sign not in ".,":
            digits = grouped["whole"].replace(sign, "") + (grouped["rest"] or "")
        elif sign in lone_signs:
            digits = digits.replace(sign, lone_signs[sign])
        else:
            either = f"{digits.replace(sign, '')} or {float(digits.replace(sign, '.')):g}"
            raise Ambiguous(f'"{found:.60}" could be {either}. Write it plainly, or pass --decimal-mark')
    digits = digits.replace(",", ".")
    if not _PLAIN_QUANTITY.fullmatch(digits) or not math.isfinite(float(digits)):
        raise ValueError(f'"{found:.60}" is not a number. Give a plain one, with no unit')
    return float(digits) + 0.0


def truth(cell: Any) -> float | None:
    """Parse the outcome of a binary case."""
    found = text(cell)
    if found and found.casefold() in _TRUTH:
        return _TRUTH[found.casefold()]
    try:
        return number(cell)
    except ValueError:
        raise ValueError(f'"{found:.60}" is not yes, no or a number from 0 to 1') from None


def option(cell: Any, options: tuple[str, ...]) -> str | None:
    """Parse one of the options, ignoring case where that is unambiguous."""
    found = text(cell)
    if found is None or found in options:
        return found
    matches = [name for name in options if name.casefold() == (label(found) or "").casefold()]
    if len(matches) != 1 and not is_null(found):
        raise ValueError(f'"{found:.60}" is not one of the options {list(options)}')
    return matches[0] if matches else None


def structure(cell: Any) -> Any:
    """Return the list or the object that a cell holds, also as JSON. Any other cell is returned as it is."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        try:
            return jsontext.loads(cell.encode())
        except ValueError:
            return cell
    return cell.tolist() if hasattr(cell, "tolist") else cell


def items(cell: Any) -> Sequence[Any]:
    """Return the items of a list, or of a string that joins them with "|"."""
    given = structure(cell)
    if isinstance(given, list | tuple):
        return given
    if isinstance(given, Mapping):
        raise ValueError("this is an object, where a list of numbers is needed")
    return (text(given) or "").split("|")


def is_empty(cell: Any) -> bool:
    given = structure(cell)
    if isinstance(given, list | tuple | Mapping):
        return len(given) == 0
    return is_null(text(given))


def _required(number: float | None) -> float:
    if number is None:
        raise ValueError("one of its numbers is empty. Fill it in, or leave it out")
    return number


def anything(cell: Any) -> Any:
    """Parse a custom value. In a table, a cell that is valid JSON is that JSON; any other is free text."""
    if not isinstance(cell, str):
        if isinstance(cell, float) and not math.isfinite(cell):
            raise ValueError(f"{cell} is not a finite number")
        return text(cell) if _is_date(cell) else jsontext.plain(cell)
    found = text(cell)
    if found is None:
        return None
    try:
        return jsontext.plain(jsontext.loads(found.encode()))
    except ValueError:
        if found[0] in "[{":
            raise ValueError(f'"{found:.60}" is neither JSON nor plain text. Write it as JSON') from None
        if not found.isdecimal() and (_NUMBER.fullmatch(found) or _NOT_FINITE.fullmatch(found)):
            advice = "Write a number as 0.5 or -12, and a text in double quotes"
            raise ValueError(f'"{found:.60}" could be a number or a text. {advice}') from None
        return found


@dataclass(frozen=True)
class Cells:
    """The parsers that a kind of case uses for its predictions and outcomes, with one file's settings."""

    percent: bool = False
    lone_signs: LoneSigns = field(default_factory=DEFAULT_LONE_SIGNS.copy)

    text = staticmethod(text)
    is_empty = staticmethod(is_empty)
    truth = staticmethod(truth)
    option = staticmethod(option)
    anything = staticmethod(anything)

    def probability(self, cell: Any) -> float | None:
        return number(cell, self.percent)

    def probabilities(self, cell: Any, options: tuple[str, ...]) -> Mapping[Any, Any] | None:
        """Parse a probability for each option that the cell names."""
        given = structure(cell)
        if not isinstance(given, Mapping):
            if is_null(text(cell)):
                return None
            raise ValueError(f'give an object by option, such as {{"{options[0]}": 0.6, ...}}')
        shares = {option(name, options): self.probability(share) for name, share in given.items()}
        if len(shares) < len(given):
            raise ValueError("an option is named twice. Give each one probability")
        return shares

    def quantity(self, cell: Any) -> float | None:
        return quantity(cell, self.lone_signs)

    def structure(self, cell: Any) -> Any:
        """As the function of that name, but a pandas series keeps its index."""
        return dict(cell.items()) if hasattr(cell, "items") else structure(cell)

    def cdf(self, cell: Any) -> list[float]:
        """Parse the points of a cdf. A value that exceeds 1 only by rounding is 1."""
        given = self.structure(cell)
        if isinstance(given, Mapping) and list(given) != list(range(len(given))):  # a plain series has such an index
            raise ValueError(
                "a cdf is a plain list, for evenly spaced points from low to high, and has no keys or index"
            )
        chances = []
        for item in items(cell):
            is_one = isinstance(item, float) and 1 < item <= 1 + _TOLERANCE
            chances.append(round(_required(self.probability(1.0 if is_one else item)), 12))
        return chances

    def quantities(self, cell: Any) -> list[float]:
        return [_required(self.quantity(item)) for item in items(cell)]

    def by_level(self, cell: Any, levels: Sequence[float]) -> dict[float, float]:
        """Parse quantiles, from an object keyed by level, or from a list with one for each of `levels`."""
        given = self.structure(cell)
        if not isinstance(given, Mapping):
            quantiles = self.quantities(given)
            if len(quantiles) != len(levels):
                raise ValueError(
                    f"the case has {len(levels)} levels, so give that many quantiles, or give them by level"
                )
            return dict(zip(levels, quantiles, strict=True))
        by_level = {self.level(name): _required(self.quantity(value)) for name, value in given.items()}
        if len(by_level) < len(given):
            raise ValueError("a level is named twice. Give each one quantile")
        return by_level

    def level(self, cell: Any) -> float:
        """Parse a quantile level, rounding off the error of a float (0.15000000000000002), also in single precision."""
        try:
            return round(_required(self.probability(cell)), 6)
        except ValueError:
            raise ValueError(f'"{cell!s:.60}" is not a level. Write one as 0.05 or 5%') from None
