"""Parsing the hits in a saved exchange: {"request": ..., "response": {"data": [...]}}."""

import json
from typing import Any

from ledger.evidence.source import Hit, Reply
from ledger.files.cleanup import clean_cell, follow_path
from ledger.files.dates import Dates
from ledger.files.ids import content_id
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.secrets.redaction import Redactor
from ledger.settings.files import Reading

# No other name is tried for the index time: a publication date says nothing of when a text was captured.
_DEFAULT_NAMES = {
    "text": ("text", "content", "indexed_text", "snippet", "body", "passage", "excerpt", "summary", "description"),
    "title": ("title", "headline", "name"),
    "url": ("url", "link", "uri", "source_url", "href"),
    "id": ("id", "doc_id", "document_id"),
    "indexed_at": ("indexed_at",),
    "hits": ("data", "data.results", "data.sources", "data.hits", "data.documents", "data.items"),
}


class HitParser:
    def __init__(self, reading: Reading) -> None:
        fields = reading.map
        if set(reading.given()) - {"--map", "--timezone"}:
            raise InputError("of the options for files, only --map and --timezone apply to this source.")
        if unknown := fields.keys() - _DEFAULT_NAMES.keys():
            raise InputError(f"a hit has no field {some(unknown)}. Its fields are {', '.join(_DEFAULT_NAMES)}.")
        self._names = _DEFAULT_NAMES | {field: (name,) for field, name in fields.items()}
        self._needs_index_time = "indexed_at" in fields
        self._dates = Dates([], None, reading.timezone or "UTC")
        self._redact = Redactor.of_environment()

    def _get(self, item: Any, field: str, types: Any) -> Any:
        """Return the first value under any of the field's names that has one of these types, and is not blank."""
        for name in self._names[field]:
            value = follow_path(item, name.split("."))
            is_blank = isinstance(value, str) and not value.strip()
            if isinstance(value, types) and not is_blank:
                return value
        return None

    def _text(self, item: Any, field: str) -> str | None:
        value = self._get(item, field, str | int if field == "id" else str)
        return None if value is None else self._redact.text(clean_cell(str(value)).strip())

    def parse(self, raw: bytes) -> Reply:
        response = json.loads(raw).get("response")
        items = self._get(response, "hits", list)
        if items is None:
            return Reply(problem="the reply has no list of hits. Name it with --map hits=PATH", raw=raw)
        reply = Reply(raw=raw)
        if response.get("error") or response.get("degraded") is True or response.get("status") == "degraded":
            reply.problem = f"the source reports trouble: {response.get('error') or 'degraded'}"
        for item in items:
            try:
                reply.hits.append(self._hit(item))
            except ValueError as error:
                reply.problem = reply.problem or str(error)
        return reply

    def _hit(self, item: Any) -> Hit:
        text = self._text(item, "text")
        if text is None:
            has = some(item, 12) if isinstance(item, dict) else "no fields"
            raise ValueError(f"a hit's text is empty or missing; it has {has}. For another field, pass --map text=NAME")
        try:
            time = self._dates.instant(self._get(item, "indexed_at", str | int | float | dict | list))
        except ValueError as error:
            raise ValueError(f"a hit's index time cannot be read, so it is not shown: {error}") from None
        if time is None and self._needs_index_time:
            raise ValueError(f'a hit has no "{self._names["indexed_at"][0]}", so it is not shown')
        url = self._text(item, "url")
        name = self._text(item, "id") or content_id(text, url)
        return Hit(name[:300], text, time, self._text(item, "title"), url)


def saved_exchange(request: Any, response: str | None, *, is_json: bool, **more: Any) -> bytes:
    """Return the blob that records a search. A JSON reply is spliced in, so that it is kept exactly as it came."""
    unclosed = json.dumps({"request": request, **more}).removesuffix("}")
    if not is_json:
        response = json.dumps(response)
    return f'{unclosed}, "response": {response}}}'.encode(errors="replace")
