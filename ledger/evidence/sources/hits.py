"""Parsing the hits in a saved exchange: {"request": ..., "response": {"data": [...]}}.

AriseLabs does not document the fields of a hit, so the usual names are tried. A time with no zone is in UTC, unless
--timezone gives another. A hit with no index time is shown, and leaves the claim `cutoff` unproved.
"""

import json
from typing import Any

from ledger.evidence.source import Hit, Reply
from ledger.files.cleanup import clean_cell, follow_path
from ledger.files.dates import Dates
from ledger.files.ids import content_id
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.secrets.redaction import Redactor
from ledger.settings.files import Reading

# No other name is tried for the index time: a publication date says nothing of when a text was captured.
FIELDS = {
    "text": ("text", "content", "indexed_text", "snippet", "body", "passage", "excerpt", "summary", "description"),
    "title": ("title", "headline", "name"),
    "url": ("url", "link", "uri", "source_url", "href"),
    "id": ("id", "doc_id", "document_id"),
    "indexed_at": ("indexed_at",),
    "hits": ("data", "data.results", "data.sources", "data.hits", "data.documents", "data.items"),
}
_TYPES: dict[str, Any] = {"id": str | int, "indexed_at": str | int | float | dict | list, "hits": list}  # else a string
# A hit has the first five already, under those names. The last comes from the future.
_NEVER_FURTHER = ("id", "text", "indexed_at", "title", "url", "superseded_at")


def can_read_hits(reading: Reading) -> bool:
    return set(reading.given()) <= {"--map", "--timezone"}


class HitParser:
    def __init__(self, reading: Reading, *, keeps_further_fields: bool = False) -> None:
        """Further fields are kept only where the user has chosen them. A provider's may be as of today."""
        self._keeps_further_fields = keeps_further_fields
        fields = reading.map
        if not can_read_hits(reading):
            raise InputError("of the options for files, only --map and --timezone apply to this source.")
        if unknown := fields.keys() - FIELDS.keys():
            raise InputError(f"a hit has no field {some(unknown)}. Its fields are {', '.join(FIELDS)}.")
        self._names = FIELDS | {field: (name,) for field, name in fields.items()}
        self._needs_index_time = "indexed_at" in fields
        self._dates = Dates([], None, reading.timezone or "UTC")
        self._redact = Redactor.of_environment()

    def _name_of(self, item: Any, field: str) -> str | None:
        """Return the first of the field's names whose value has a fitting type, and is not blank."""
        for name in self._names[field]:
            value = follow_path(item, name.split("."))
            is_blank = isinstance(value, str) and not value.strip()
            if isinstance(value, _TYPES.get(field, str)) and not is_blank:
                return name
        return None

    def _get(self, item: Any, field: str) -> Any:
        name = self._name_of(item, field)
        return None if name is None else follow_path(item, name.split("."))

    def _text(self, item: Any, field: str) -> str | None:
        value = self._get(item, field)
        return None if value is None else self._redact.text(clean_cell(str(value)).strip())

    def parse(self, raw: bytes) -> Reply:
        response = json.loads(raw).get("response")
        items = self._get(response, "hits")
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
            time = self._dates.instant(self._get(item, "indexed_at"))
        except ValueError as error:
            raise ValueError(f"a hit's index time cannot be read, so it is not shown: {error}") from None
        if time is None and self._needs_index_time:
            raise ValueError(f'a hit has no "{self._names["indexed_at"][0]}", so it is not shown')
        url = self._text(item, "url")
        name = self._text(item, "id") or content_id(text, url)
        return Hit(name[:300], text, time, self._text(item, "title"), url, self._further_fields(item))

    def _further_fields(self, item: Any) -> dict[str, Any]:
        if not self._keeps_further_fields or not isinstance(item, dict):
            return {}
        taken = {*_NEVER_FURTHER, *(self._name_of(item, field) for field in FIELDS if field != "hits")}
        return {name: _as_plain_json(value) for name, value in clean_cell(item).items() if name not in taken}


def _as_plain_json(value: Any) -> Any:
    try:
        return jsontext.plain(value)
    except ValueError:  # such as an infinity, which must not cost the hit
        return ascii(value)


def saved_exchange(request: Any, response: str | None, *, is_json: bool, **more: Any) -> bytes:
    """Return the blob that records a search. A JSON reply is spliced in, so that it is kept exactly as it came."""
    unclosed = json.dumps({"request": request, **more}).removesuffix("}")
    if not is_json:
        response = json.dumps(response)
    return f'{unclosed}, "response": {response}}}'.encode(errors="replace")
