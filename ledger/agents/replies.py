"""Finding the JSON in what a language model wrote."""

import json
import re
from contextlib import suppress
from typing import Any

from ledger.running.predictions import ModelReply

_DECODER = json.JSONDecoder(strict=False)  # which lets a string hold a raw newline
_REASONING = "think|thinking|thought|reasoning"
_REASONING_BEGINS = re.compile(rf"<({_REASONING})>|\[THINK\]")
_REASONING_ENDS = re.compile(rf"</({_REASONING})>|\[/THINK\]")
_MOST_BRACES = 200  # that are tried as the start of a reply's object
# A string, which may be broken off; a comma with nothing after it; or a percentage without its quotes.
_TO_MEND = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+"?)|(?P<comma>,(?=\s*+[}\]]))|[-+.\w]++(?P<percent>%)?', re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:(?P<valid>["\\/bfnrt]|u[0-9a-fA-F]{4})|(?P<needless>['$%_*]))?""")


def after_reasoning(text: str) -> str:
    """What follows the model's reasoning. That is nothing if it never ended, since all in it is a draft."""
    rest = _REASONING_ENDS.split(text)[-1]
    return "" if _REASONING_BEGINS.search(rest) else rest.strip()


def reply_in(text: str) -> ModelReply:
    """The reply's JSON: all of it, or else its last whole object. Raises ValueError."""
    with suppress(ValueError):
        return ModelReply(_whole(text))  # first, since a string in it may speak of reasoning
    answer = after_reasoning(text)
    if not answer:
        raise ValueError("its reasoning never came to an answer" if text.strip() else "it is empty")
    with suppress(ValueError):
        return ModelReply(_whole(answer))
    found = _last_object(answer)
    if found is None:
        raise ValueError("it is not a whole JSON object")
    return ModelReply(found)


def _whole(text: str) -> Any:
    try:
        return _DECODER.decode(_mended(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _mended(text: str) -> str:
    """Valid JSON is left as it is. Nothing is ever completed, since that would be guessing."""
    return _TO_MEND.sub(_mend, text)


def _mend(match: re.Match[str]) -> str:
    if match["string"]:
        return _ESCAPE.sub(_mend_escape, match["string"])
    if match["comma"]:
        return ""
    return f'"{match[0]}"' if match["percent"] else match[0]


def _mend_escape(match: re.Match[str]) -> str:
    if match["valid"]:
        return match[0]
    return match["needless"] or r"\\"


def _last_object(text: str) -> Any:
    found = None
    for _ in range(_MOST_BRACES):
        start = text.find("{")
        if start < 0:
            break
        text = text[start:]
        if not re.match(r'\{\s*["}]', text[:200]):
            text = text[1:]  # a brace in prose
            continue
        try:
            found, text = _first_value(text)
        except (ValueError, RecursionError):
            return None  # an object was broken off, and no other can stand for it
    return found


def _first_value(text: str) -> tuple[Any, str]:
    """The JSON with which a text begins, and the rest."""
    try:
        value, end = _DECODER.raw_decode(text)
    except ValueError:
        text = _mended(text)
        value, end = _DECODER.raw_decode(text)
    return value, text[end:]
