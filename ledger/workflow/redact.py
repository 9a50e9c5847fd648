"""Keeping secrets out of the ledger and the output, even where a server or an agent echoes them."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, urlsplit

MARK = "[redacted]"
_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)$", re.IGNORECASE)
_FIELD = re.compile(r"(x.)?(api.?key|authorization|access.?token|secret|password)", re.IGNORECASE)
_SHORTEST = 6  # a shorter value is a placeholder, and replacing it would mangle ordinary words


class Redactor:
    """Knows the values of the environment variables that are named like secrets."""

    def __init__(self) -> None:
        found = {v.strip() for n, v in os.environ.items() if _VARIABLE.search(n) and len(v.strip()) >= _SHORTEST}
        escaped = {json.dumps(value)[1:-1] for value in found}
        forms = (
            found | escaped | {v.replace("/", "\\/") for v in escaped} | {quote(v, "", errors="replace") for v in found}
        )
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MARK)
        return text if text.isascii() else text.encode(errors="replace").decode()

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.value(name): self.value(item) for name, item in value.items()}
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value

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
    return isinstance(value, dict) and any(
        (_FIELD.fullmatch(name) and isinstance(item, str)) or _names_secret(item) for name, item in value.items()
    )


def address(url: str) -> str:
    """A URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return Redactor().text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
