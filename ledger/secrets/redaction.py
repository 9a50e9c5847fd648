"""Keeping secrets out of the ledger and the output, even where a server or an agent echoes them."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from ledger.secrets import detection
from ledger.secrets.detection import REDACTED, Secrets

_TELLING_START = 16  # characters of a secret


@dataclass(frozen=True)
class Verbatim:
    """A part of a transcript that is stored as it is, since a resume or a reproduction goes on from it."""

    value: Any


def may_stand_for(recorded: str, text: str) -> bool:
    """Whether a recorded text is this one, with or without some secrets. A reader does not know which they were."""
    first, *rest = recorded.split(REDACTED)
    if not rest:
        return recorded == text
    *middle, last = rest
    at = len(first)
    for part in middle:
        at = text.find(part, at)
        if at < 0:
            return False
        at += len(part)
    return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)


class Redactor:
    """`text`, `value` and `body` take out the secrets that it knows. `prose` and `message` also look for others."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        forms = {form for secret in secrets for form in detection.forms_of(secret)}
        self._forms = sorted(forms, key=len, reverse=True)  # so that none is left in part, by one inside it

    @classmethod
    def of_environment(cls, others: Secrets | None = None) -> Self:
        """As the environment is now. An agent in this process may add to it at any time."""
        return cls(detection.in_variables(os.environ) | (others or {}))

    def text(self, text: str) -> str:
        """The text without secrets, and without halves of surrogate pairs, which cannot be stored."""
        for form in self._forms:
            text = text.replace(form, REDACTED)
        return text if text.isascii() else text.encode(errors="replace").decode()

    def finds_one_in(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def excerpt(self, text: str) -> str:
        """For a text that may quote only the start of what it is about, and so of a secret."""
        text = self.text(text)
        for form in self._forms:
            while len(form) > _TELLING_START and (at := text.find(form[:_TELLING_START])) >= 0:
                length = _TELLING_START
                while length < len(form) and text.startswith(form[length], at + length):
                    length += 1
                text = text[:at] + REDACTED + text[at + length :]
        return text

    def prose(self, text: str) -> str:
        """For what is written to be read, such as a rationale. Its links keep the values that are plainly no keys."""
        text = self.excerpt(text)
        text = Redactor(detection.in_text(text)).text(text)
        text = detection.URL_PASSWORD.sub(_without_its_value, text)
        return detection.URL_PARAMETER.sub(_unless_it_is_harmless, text)

    def message(self, text: str) -> str:
        """For an error. It often quotes the address of a request, and any value in its query may be a key."""
        return detection.URL_PARAMETER.sub(_without_its_value, self.prose(text))

    def value(self, value: Any) -> Any:
        return with_each_text(value, self.text)

    def body(self, text: str) -> str:
        """A reply as it came, unless JSON escapes hide a secret in it: then it is written out again."""
        text = self.text(text)
        if "\\u" in text and self._forms:
            try:
                bare = json.dumps(json.loads(text), ensure_ascii=False)
            except (ValueError, RecursionError):
                return text
            if self.finds_one_in(bare):
                return self.text(bare)
        return text


def _without_its_value(match: re.Match[str]) -> str:
    start, end = match.span("value")
    return match.string[match.start() : start] + REDACTED + match.string[end : match.end()]


def _unless_it_is_harmless(parameter: re.Match[str]) -> str:
    name, value = parameter.group("name", "value")
    is_an_id = name.lower().endswith("id")  # of an article, say
    if detection.is_credential(name, value) or (detection.looks_random(value) and not is_an_id):
        return _without_its_value(parameter)
    return parameter[0]


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Plain JSON, in which every text has been changed but for those that are `Verbatim`."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Verbatim):
        return value.value
    if isinstance(value, dict):
        return {with_each_text(name, change): with_each_text(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_each_text(item, change) for item in value]
    return value


def address(url: str) -> str:
    """A URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return Redactor.of_environment().text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
