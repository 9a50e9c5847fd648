"""Lists and dicts as Python prints them, which is how pandas writes them to CSV. Nothing here runs any code."""

import ast
import re
import warnings
from typing import Any

from ledger.kernel import jsontext

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[-+]?[0-9.][-+0-9.e]*|nan|None""")
# NumPy leaves out the commas. Python would join its texts into one.
_ARRAY = re.compile(rf"\[\s*(?:(?:{_ITEM.pattern})\s+)++(?:{_ITEM.pattern})?\]")
_LONGEST = 1024 * 1024  # characters. Python's parser takes hundreds of bytes for each


def parsed(text: str) -> Any:
    """The list or dict, or None if the text is no such thing."""
    if len(text) > _LONGEST:
        return None
    if _ARRAY.fullmatch(text):
        text = f"[{', '.join(_ITEM.findall(text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # of a stray backslash
            value = _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return jsontext.unique_keys([(_value(key), _value(value)) for key, value in zip(keys, values, strict=True)])
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")) | ast.Name(id="array"), args=[inner]):
            return _value(inner)  # as in np.float64(0.5)
        case ast.Name(id="nan" | "NaN" | "null"):
            return None
        case ast.Constant(value=str() | int() | float() | None) | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("this is no plain value")
