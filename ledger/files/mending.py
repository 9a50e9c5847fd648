"""What other programs leave in a cell: NaN for a missing value, half of an emoji, Excel's escape for a line end."""

import re
from numbers import Real
from typing import Any

from ledger.kernel.jsontext import MAX_DEPTH

_EXCELS_RETURN = "_x000D_"
_EXCELS_LINE_END = re.compile(f"{_EXCELS_RETURN}\n?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def mended_column(column: list[Any]) -> list[Any]:
    # Nearly every cell of a large file is plain text, and is spared the call.
    return [
        cell if type(cell) is str and cell.isascii() and _EXCELS_RETURN not in cell else mended(cell) for cell in column
    ]


def mended(cell: Any, depth: int = 0) -> Any:
    if isinstance(cell, str):
        if _SURROGATE.search(cell):
            cell = cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _EXCELS_LINE_END.sub("\n", cell)
    if isinstance(cell, float | Real):  # the first is far quicker to ask about
        return None if cell != cell else cell
    if depth > MAX_DEPTH:  # it cannot be recorded anyway
        return cell
    if isinstance(cell, list):
        return [mended(item, depth + 1) for item in cell]
    if isinstance(cell, dict):
        return {mended(key): mended(value, depth + 1) for key, value in cell.items()}
    return cell
