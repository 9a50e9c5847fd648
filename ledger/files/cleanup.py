"""Clean-up of raw cells, before `scoring.cells` parses them.

Verification parses some cells again with `scoring.cells`, so that can never change. What only files need is here:

- Artifacts of other programs: NaN for a missing value, half of an emoji, Excel's escape for a line end.
- Lists and objects inside a cell, as JSON or as Python prints them, which is how pandas writes them to CSV.
- The decimal mark: whether a file's 1.234 and 1,234 are about one or about a thousand.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from ledger.files.sheet import Sheet
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError
from ledger.scoring.cells import DECIMAL_COMMA, DECIMAL_POINT, DEFAULT_LONE_SIGNS, LoneSigns, label, structure, text

# Artifacts

_EXCEL_RETURN = "_x000D_"
_EXCEL_LINE_END = re.compile(f"{_EXCEL_RETURN}\n?")
_NEGATIVE_INTEGER_AS_FLOAT = re.compile(r"-[0-9]+[.,]0")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def clean_column(column: list[Any]) -> list[Any]:
    # Nearly every cell of a large file is a plain string, and skips the call.
    return [
        cell if type(cell) is str and cell.isascii() and _EXCEL_RETURN not in cell else clean_cell(cell)
        for cell in column
    ]


def clean_cell(cell: Any, depth: int = 0) -> Any:
    """Return the cell without artifacts, also inside its lists and objects."""
    if isinstance(cell, str):
        if _SURROGATE.search(cell):
            cell = cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _EXCEL_LINE_END.sub("\n", cell)
    if isinstance(cell, float | Real):  # the check for float is far quicker
        return None if cell != cell else cell
    if depth > jsontext.MAX_DEPTH:  # it cannot be recorded anyway
        return cell
    if isinstance(cell, list):
        return [clean_cell(item, depth + 1) for item in cell]
    if isinstance(cell, dict):
        return {clean_cell(key): clean_cell(value, depth + 1) for key, value in cell.items()}
    return cell


def signed_label(cell: Any) -> str | None:
    """As `label`, which takes 1.0 for 1, and likewise -1.0 for -1."""
    found = label(cell)
    return found[:-2] if found and _NEGATIVE_INTEGER_AS_FLOAT.fullmatch(found) else found


# Lists and objects

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[-+]?[0-9.][-+0-9.e]*|nan|None""")
# NumPy leaves out the commas. Python would join its strings into one.
_NUMPY_ARRAY = re.compile(rf"\[\s*(?:(?:{_ITEM.pattern})\s+)++(?:{_ITEM.pattern})?\]")
_MAX_LITERAL = 1024 * 1024  # characters. Python's parser takes hundreds of bytes for each


def _parse_python_literal(text: str) -> Any:
    """Return the list or dict, or None if the string is neither. This runs no code."""
    if len(text) > _MAX_LITERAL:
        return None
    if _NUMPY_ARRAY.fullmatch(text):
        text = f"[{', '.join(_ITEM.findall(text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of a stray backslash
            value = _literal_value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None


def _literal_value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return jsontext.unique_keys(
                [(_literal_value(key), _literal_value(value)) for key, value in zip(keys, values, strict=True)]
            )
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")) | ast.Name(id="array"), args=[inner]):
            return _literal_value(inner)  # as in np.float64(0.5)
        case ast.Name(id="nan" | "NaN" | "null"):
            return None
        case ast.Constant(value=str() | int() | float() | None) | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("this is no plain value")


def unpack(cell: Any) -> Any:
    """Return the list or object that a cell holds, as JSON or as Python prints it. Return any other cell as it is."""
    value = structure(cell)
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{", "("):
        literal = _parse_python_literal(value.strip())
        if literal is not None:
            return clean_cell(literal)
    return value


def string_list(cell: Any, separator: str | None = "|") -> tuple[str, ...] | None:
    """Return the strings of a list, or of one string that joins them with the separator. Return None for none."""
    value = unpack(cell)
    if not isinstance(value, list | tuple):
        whole = text(structure(cell))
        if whole is None:
            return None
        if separator is None:
            return (whole,)
        value = whole.split(separator)
    return tuple(name for item in value if (name := text(item))) or None


def follow_path(cell: Any, path: Sequence[str]) -> Any:
    """Return the value at a dotted path inside a cell, or None."""
    for step in path:
        cell = unpack(cell)
        if isinstance(cell, list) and step.isdecimal() and int(step) < len(cell):
            cell = cell[int(step)]
        elif isinstance(cell, dict):
            cell = cell.get(step)
        else:
            return None
    return cell


# The decimal mark

_DECIMAL_MARKS = {"point": DECIMAL_POINT, "comma": DECIMAL_COMMA}
_AMBIGUOUS_NUMBER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_HAS_DECIMAL_POINT = re.compile(r"[0-9, ']*\.[0-9]+|[0-9]{1,3}(,[0-9]{3}){2,}")
_HAS_DECIMAL_COMMA = re.compile(r"[0-9. ']*,[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,}")


def infer_decimal_mark(sheet: Sheet, numbers: Iterable[Any], option: str | None) -> LoneSigns:
    """Return what a lone point or comma stands for in this file.

    --decimal-mark says so, or else the unambiguous ones among `numbers`, which are the cells of its numeric columns.
    """
    if option is not None:
        if option not in _DECIMAL_MARKS:
            raise InputError("the decimal mark is point or comma.")
        return _DECIMAL_MARKS[option]
    texts = {cell.strip().lstrip("+-") for cell in numbers if type(cell) is str}
    ambiguous = {text for text in texts if _AMBIGUOUS_NUMBER.fullmatch(text)}
    has_points = any(_HAS_DECIMAL_POINT.fullmatch(text) for text in texts - ambiguous)
    has_commas = any(_HAS_DECIMAL_COMMA.fullmatch(text) for text in texts - ambiguous)
    if has_points and has_commas:
        return {}
    if not has_points and not has_commas:
        # Semicolons are for places that have a decimal comma.
        return {} if sheet.separator == ";" or sheet.is_part else DEFAULT_LONE_SIGNS

    mark, thousands_separator = ("point", ",") if has_points else ("comma", ".")
    if grouped := sorted(text for text in ambiguous if thousands_separator in text):
        meant = grouped[0].replace(thousands_separator, "")
        sheet.notes.info(f"Read {grouped[0]} as {meant}, since other numbers of {sheet.name} have a decimal {mark}.")
    return _DECIMAL_MARKS[mark]
