"""Finding the JSON in what a language model wrote. Syntax slips are fixed, but nothing is ever completed or guessed.

Prose or a code fence may surround it. The slips are a stray backslash, a raw newline in a string, a trailing comma,
Python's literals, and single quotes or none.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ledger.agents.predictions import ModelReply
from ledger.agents.reasoning import JSON_STRING, without_reasoning
from ledger.kernel import formats
from ledger.scoring.kinds import KINDS

_DECODER = json.JSONDecoder(strict=False)  # which lets a string hold a raw newline
_ANSWER_KEYS = {"search", *(kind.column for kind in KINDS.values())}
_MAX_OBJECTS = 200

_OBJECT_BEGINS = re.compile(r"""\{\s*+(?:["'}]|//|\w++\s*+:)""")  # and not a brace in prose
_TOKEN = re.compile(
    rf"(?P<string>{JSON_STRING})|'(?P<single_quoted>[^'\\]*+)'|(?P<word>[-+.\w]++%?)|(?P<trailing_comma>,(?=\s*+[}}\]]))|.",
    re.DOTALL,
)
_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_PYTHON_LITERALS = {"True": "true", "False": "false", "None": "null"}
_ESCAPE = re.compile(r"""\\(?:(?P<valid>["\\/bfnrt]|u[0-9a-fA-F]{4})|(?P<apostrophe>'))?""")
_PERCENTAGE = re.compile(r"[0-9.]+ ?%")


def is_one_object(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(_DECODER.decode(text), dict)
    return False


def reply_in(text: str, lookups: Collection[str] = (), format: int = formats.NEWEST) -> ModelReply:
    """Return the reply's JSON: the whole reply, or else its last object. Raise ValueError if there is none.

    `lookups` names the kinds of lookup that the model was offered. Asking for one counts as an answer.
    """
    with suppress(ValueError, RecursionError):
        return ModelReply(_DECODER.decode(text))
    if not text.strip():
        raise ValueError("it is empty")
    answer = without_reasoning(text, format)
    if not answer:
        advice = ", so write one JSON object, with no tag around it" if format >= formats.EVERY_TAG_A_DRAFT else ""
        raise ValueError(f"its reasoning never came to an answer{advice}")
    with suppress(ValueError, RecursionError):
        return ModelReply(_DECODER.decode(answer))
    if _PERCENTAGE.fullmatch(answer):
        return ModelReply(answer)
    found = _last_object(answer, _ANSWER_KEYS.union(lookups))
    if found is None:
        raise ValueError("it is not a whole JSON object")
    return ModelReply(found)


def _last_object(text: str, answer_keys: set[str]) -> dict[str, Any] | None:
    """Return the last JSON object, or None if it cannot be read, since no earlier one can stand for it.

    An object with no answer in it, such as a source, does not replace one that has an answer.
    """
    found: dict[str, Any] | None = None
    at = 0
    for _ in range(_MAX_OBJECTS):
        begins = _OBJECT_BEGINS.search(text, at)
        if begins is None:
            return found
        fixed, at = _fixed_object(text, begins.start())
        try:
            latest = _DECODER.decode(fixed)
        except (ValueError, RecursionError):
            latest = None
        if latest is None or found is None or _has_key(latest, answer_keys) or not _has_key(found, answer_keys):
            found = latest
    return None


def _has_key(found: dict[str, Any], keys: set[str]) -> bool:
    return any(name.lower() in keys for name in found)


def _fixed_object(text: str, start: int) -> tuple[str, int]:
    """Return the object at `start` with its syntax fixed, and its end. A truncated one takes the rest of the text."""
    pieces = []
    depth = 0
    for token in _TOKEN.finditer(text, start):
        pieces.append(_fixed_token(token))
        if token[0] == "{":
            depth += 1
        elif token[0] == "}":
            depth -= 1
            if depth == 0:
                return "".join(pieces), token.end()
        elif token[0] == '"':
            break
    return "", len(text)


def _fixed_token(token: re.Match[str]) -> str:
    if token["string"]:
        return _ESCAPE.sub(_fixed_escape, token["string"])
    if token["single_quoted"] is not None:
        return json.dumps(token["single_quoted"])
    if token["word"] and not _LITERAL.fullmatch(token["word"]):
        return _PYTHON_LITERALS.get(token["word"]) or json.dumps(token["word"])
    return "" if token["trailing_comma"] else token[0]


def _fixed_escape(escape: re.Match[str]) -> str:
    """A backslash that escapes nothing is a literal one."""
    if escape["valid"]:
        return escape[0]
    return escape["apostrophe"] or r"\\"
