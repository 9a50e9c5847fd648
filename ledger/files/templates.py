"""The templates of --set, such as "Will {home} beat {away}?".

A cell is used as it is written, and a workbook or a data frame writes a date as 2025-09-07T00:00:00. So an id that is
made from it does not match the one that is made from 2025-09-07 in a CSV file.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ledger.scoring import cells

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_BEFORE_A_VALUE = ("[", ",", ":")
_AFTER_A_VALUE = ("]", ",", "}}")


class _Placeholder(NamedTuple):
    column: str
    is_a_whole_value: bool  # in a list or an object
    is_in_quotes: bool  # in a list or an object too


class Template:
    def __init__(self, text: str, *, holds_numbers: bool = False) -> None:
        """With `holds_numbers`, a cell that is put into a list or an object stays one value, even 0,5 or 45%."""
        is_structured = holds_numbers and text.lstrip().startswith(("[", "{{"))
        quoted = [match.span() for match in _STRING.finditer(text)] if is_structured else []
        self._parts: list[str | _Placeholder] = []
        end = 0
        for match in _PLACEHOLDER.finditer(text):
            self._parts.append(text[end : match.start()])
            end = match.end()
            if match[1] is None:
                self._parts.append(match[0][0])  # a doubled brace stands for one
                continue
            is_in_quotes = any(first < end < last for first, last in quoted)
            stands_alone = text[: match.start()].rstrip().endswith(_BEFORE_A_VALUE)
            stands_alone = stands_alone and text[end:].lstrip().startswith(_AFTER_A_VALUE)
            self._parts.append(
                _Placeholder(match[1], is_structured and stands_alone and not is_in_quotes, is_in_quotes)
            )
        self._parts.append(text[end:])
        self.columns = [part.column for part in self._parts if isinstance(part, _Placeholder)]

    def render(self, row: Mapping[str, Any]) -> str | None:
        """Return the string for a row, or None if every cell in it is empty. Raise ValueError for a bad cell."""
        texts = {column: cells.text(row[column]) for column in self.columns}
        if texts and not any(texts.values()):
            return None
        pieces = []
        for part in self._parts:
            if isinstance(part, str):
                pieces.append(part)
                continue
            text = texts[part.column] or ""
            if part.is_a_whole_value and (isinstance(row[part.column], str) or not text):
                text = json.dumps(text, ensure_ascii=False)
            elif part.is_in_quotes:
                text = json.dumps(text, ensure_ascii=False)[1:-1]
            pieces.append(text)
        return "".join(pieces)
