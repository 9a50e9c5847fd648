"""Keeping secrets out of the ledger and the output, even where a server or an agent echoes them."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, urlsplit

REDACTED = "[redacted]"
_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)$", re.IGNORECASE)
_FIELD = re.compile(r"(x.)?(api.?key|authorization|access.?token|secret|password)", re.IGNORECASE)
_SHORTEST = 6  # a shorter value is a placeholder, and replacing it would mangle ordinary words


class Redactor:
    """Knows the values of the environment variables that are named like secrets."""

    def __init__(self) -> None:
        forms: set[str] = set()
        for name, value in os.environ.items():
            secret = value.strip()
            if _VARIABLE.search(name) and len(secret) >= _SHORTEST:
                in_json = json.dumps(secret)[1:-1]
                in_url = quote(secret, safe="", errors="replace")
                forms |= {secret, in_json, in_json.replace("/", "\\/"), in_url}
        self._forms = sorted(forms, key=len, reverse=True)  # so that none is left in part, by one inside it

    def text(self, text: str) -> str:
        """The text without secrets, and without halves of surrogate pairs, which cannot be stored."""
        for form in self._forms:
            text = text.replace(form, REDACTED)
        return text if text.isascii() else text.encode(errors="replace").decode()

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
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
            if any(form in bare for form in self._forms):
                return self.text(bare)
        return text


def holds_secret(config: Any) -> bool:
    return bool(Redactor().value(config) != config or _names_secret(config))


def _names_secret(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    for name, item in value.items():
        if (_FIELD.fullmatch(name) and isinstance(item, str)) or _names_secret(item):
            return True
    return False


def address(url: str) -> str:
    """A URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return Redactor().text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
