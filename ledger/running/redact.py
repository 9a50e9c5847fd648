"""Keeping secrets out of the ledger and the output, even where a server or an agent echoes them."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

REDACTED = "[redacted]"
_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # of a name in any of the usual styles
_SECRET_NAME = re.compile(
    r"(api ?keys?|(access|secret|private|subscription|open ?ai|anthropic) ?key"
    r"|secrets?|passw(or)?d|authorization|token)$"
)
# A tokenizer's special tokens are no secrets.
_SPECIAL_TOKEN = re.compile(
    r"\b(bos|eos|eot|pad|unk|sep|cls|mask|start|stop|end|special|image|yes|no|true|false|think\w*) ?token$"
)
_PASSWORD_IN_A_URL = re.compile(r"://[^/@\s:]*:[^/@\s]+@")
_TELLING_START = 16  # characters of a secret
_SHORTEST = 6  # a shorter value is a placeholder, and replacing it would mangle ordinary words


@dataclass(frozen=True)
class Verbatim:
    """A part of a transcript that is never redacted, since a resume may sign it or what follows from it."""

    value: Any


def secret_variables() -> dict[str, str]:
    """The environment variables that are named like secrets."""
    return {name: value.strip() for name, value in os.environ.items() if _VARIABLE.search(name)}


def secrets_in_a_url(url: str) -> list[str]:
    parts = urlsplit(url)
    in_the_query = [value for name, value in parse_qsl(parts.query) if name == "key" or _names_a_secret(name)]
    return [*in_the_query, parts.password or ""]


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
    """Knows the secrets in `url`, and those of the environment unless it is given `others`."""

    def __init__(self, url: str = "", others: Iterable[str] | None = None) -> None:
        secrets = [*secrets_in_a_url(url), *(secret_variables().values() if others is None else others)]
        forms: set[str] = set()
        for secret in secrets:
            if len(secret) >= _SHORTEST:
                in_json = json.dumps(secret)[1:-1]
                in_url = quote(secret, safe="", errors="replace")
                forms |= {secret, in_json, in_json.replace("/", "\\/"), in_url}
        self._forms = sorted(forms, key=len, reverse=True)  # so that none is left in part, by one inside it

    def text(self, text: str) -> str:
        """The text without secrets, and without halves of surrogate pairs, which cannot be stored."""
        for form in self._forms:
            text = text.replace(form, REDACTED)
        return text if text.isascii() else text.encode(errors="replace").decode()

    def finds_one_in(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def message(self, text: str) -> str:
        """A message may quote only the start of what it is about, and so of a secret."""
        text = self.text(text)
        for form in self._forms:
            while len(form) > _TELLING_START and (at := text.find(form[:_TELLING_START])) >= 0:
                length = _TELLING_START
                while length < len(form) and text.startswith(form[length], at + length):
                    length += 1
                text = text[:at] + REDACTED + text[at + length :]
        return text

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Verbatim):
            return value.value
        if isinstance(value, dict):
            return {self.value(name): self.value(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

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


def secret_in(config: dict[str, Any], redactor: Redactor) -> str | None:
    """The name under which a config holds a secret, at any depth. None if it holds none."""
    for name, value in config.items():
        if redactor.text(name) != name:
            return REDACTED
        if (found := _secret_under(name, value, redactor)) is not None:
            return found
    return None


def _secret_under(name: str, value: Any, redactor: Redactor) -> str | None:
    if isinstance(value, str) and value:
        is_secret = _names_a_secret(name) or redactor.text(value) != value or _PASSWORD_IN_A_URL.search(value)
        return name if is_secret else None
    if isinstance(value, dict):
        is_a_schema = "type" in value
        if is_a_schema or not _names_a_secret(name):
            return secret_in(value, redactor)
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        if (found := _secret_under(name, item, redactor)) is not None:
            return found
    return None


def _names_a_secret(name: str) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    return _SECRET_NAME.search(words) is not None and _SPECIAL_TOKEN.search(words) is None


def address(url: str) -> str:
    """A URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return Redactor().text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
