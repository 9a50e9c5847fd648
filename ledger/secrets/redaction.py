"""Keeping secrets out of the ledger and the output, even where a server or an agent echoes them.

A known secret is replaced wherever it occurs, even a password that is an ordinary word. A model's requests and replies
lose only the known secrets, and none that is detected by its shape, so that a resume can match them. A published copy
withholds them for that reason. Cases, outcomes and reasons are recorded as they are given, and only `publish` scans
them.
"""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from ledger.secrets import detection
from ledger.secrets.detection import REDACTED, Secrets

_MIN_PREFIX = 16  # the first characters of a secret, which count as a leak of it


@dataclass(frozen=True)
class Verbatim:
    """A part of a transcript that is stored unredacted, since a resume or a reproduction continues from it."""

    value: Any


def matches_redacted(recorded: str, text: str) -> bool:
    """Return whether `recorded` is `text`, perhaps with parts redacted. A reader does not know the secrets."""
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
    """`text`, `value` and `body` redact the known secrets. `prose` and `message` also detect others."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        forms = {form for secret in secrets for form in detection.encodings_of(secret)}
        self._forms = sorted(forms, key=len, reverse=True)  # longest first, since one may contain another

    @classmethod
    def of_environment(cls, others: Secrets | None = None) -> Self:
        """Read the environment as it is now, since an agent in this process may add to it at any time."""
        return cls(detection.in_variables(os.environ) | (others or {}))

    def text(self, text: str) -> str:
        """Redact the known secrets, and replace lone surrogates, which cannot be stored."""
        for form in self._forms:
            text = text.replace(form, REDACTED)
        return text if text.isascii() else text.encode(errors="replace").decode()

    def has_secret(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def excerpt(self, text: str) -> str:
        """Redact a string that may have been truncated, and so may hold only the start of a secret."""
        text = self.text(text)
        for form in self._forms:
            while len(form) > _MIN_PREFIX and (at := text.find(form[:_MIN_PREFIX])) >= 0:
                length = _MIN_PREFIX
                while length < len(form) and text.startswith(form[length], at + length):
                    length += 1
                text = text[:at] + REDACTED + text[at + length :]
        return text

    def prose(self, text: str) -> str:
        """Redact what is written to be read, such as a rationale. Its links keep values that are clearly not keys."""
        text = self.excerpt(text)
        text = Redactor(detection.in_text(text)).text(text)
        text = detection.URL_PASSWORD.sub(_redact_value, text)
        return detection.URL_PARAMETER.sub(_redact_unless_harmless, text)

    def message(self, text: str) -> str:
        """Redact an error message. It often quotes a request's URL, and any value in its query may be a key."""
        return detection.URL_PARAMETER.sub(_redact_value, self.prose(text))

    def value(self, value: Any) -> Any:
        return map_strings(value, self.text)

    def body(self, text: str) -> str:
        """Redact a reply, keeping its formatting. If JSON escapes hide a secret in it, it is serialised again."""
        text = self.text(text)
        if "\\u" in text and self._forms:
            try:
                bare = json.dumps(json.loads(text), ensure_ascii=False)
            except (ValueError, RecursionError):
                return text
            if self.has_secret(bare):
                return self.text(bare)
        return text


def _redact_value(match: re.Match[str]) -> str:
    start, end = match.span("value")
    return match.string[match.start() : start] + REDACTED + match.string[end : match.end()]


def _redact_unless_harmless(parameter: re.Match[str]) -> str:
    name, value = parameter.group("name", "value")
    is_an_id = name.lower().endswith("id")  # of an article, say
    if detection.is_credential(name, value) or (detection.looks_random(value) and not is_an_id):
        return _redact_value(parameter)
    return parameter[0]


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Return plain JSON in which `change` has been applied to every string, except inside `Verbatim`."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Verbatim):
        return value.value
    if isinstance(value, dict):
        return {map_strings(name, change): map_strings(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def url_without_credentials(url: str) -> str:
    """Return a URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return Redactor.of_environment().text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
