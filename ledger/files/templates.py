"""The templates of --set."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ledger.scoring import cells

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_BEFORE_A_VALUE = ("[", ",", ":")
_AFTER_A_VALUE = ("]", ",", "}}")


class _Slot(NamedTuple):
    column: str
    is_a_whole_value: bool  # in a list or an object
    is_in_quotes: bool  # there too


class Template:
    def __init__(self, text: str, *, holds_numbers: bool = False) -> None:
        """Where it `holds_numbers` in a list or an object, each cell stays one value, be it 0,5 or 45%."""
        is_structured = holds_numbers and text.lstrip().startswith(("[", "{{"))
        quoted = [match.span() for match in _STRING.finditer(text)] if is_structured else []
        self._parts: list[str | _Slot] = []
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
            self._parts.append(_Slot(match[1], is_structured and stands_alone and not is_in_quotes, is_in_quotes))
        self._parts.append(text[end:])
        self.columns = [part.column for part in self._parts if isinstance(part, _Slot)]

    def filled(self, row: Mapping[str, Any]) -> str | None:
        """None if every cell that it names is empty. ValueError if one cannot be read."""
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
