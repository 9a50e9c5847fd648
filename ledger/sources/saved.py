"""Searches that AriseLabs' sample script saved, as files of {"request": ..., "response": ...}."""

import json
from pathlib import Path
from typing import Any

from ledger.errors import InputError, some
from ledger.files.decode import read_bytes, text_of
from ledger.files.options import Reading
from ledger.sources.hits import Parser
from ledger.workflow.policy import iso_day
from ledger.workflow.redact import Redactor
from ledger.workflow.sources import Reply, Request, Source


def _plain(query: str) -> str:
    return " ".join(query.casefold().split())


class Saved(Source):
    """A file serves only a case with its query and its date. The file's name does not count."""

    name = "saved"
    own_settings = True

    def __init__(self, folder: str, reading: Reading) -> None:
        self._parser, self._redact = Parser(reading), Redactor()
        self._files: dict[str, dict[str, tuple[Path, Request]]] = {}
        for path in sorted(Path(folder).rglob("*.[jJ][sS][oO][nN]")):
            saved = self._read(path)[1]
            request = self._request(path, saved)
            first, _ = self._files.setdefault(request.as_of, {}).setdefault(_plain(request.query), (path, request))
            if first != path and self._read(first)[1] != saved:
                raise InputError(f"{first} and {path} answer the same search differently. Remove one.")
        if not self._files:
            raise InputError(f"there is no .json file in {folder}. Check the path.")

    def _read(self, path: Path) -> tuple[bytes, Any]:
        text = self._redact.body(text_of(read_bytes(str(path)), str(path), None, []))
        try:
            return text.encode(), json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not JSON ({error}). Mend or remove it.") from None

    @staticmethod
    def _request(path: Path, saved: Any) -> Request:
        match saved:
            case {"request": {"query": str(query), "as_of_date": str(day), **rest}, "response": _}:
                if rest.get("mode") != "standard":
                    advice = "Other modes can reach live pages, so remove it."
                    raise InputError(f'{path} is not a search in "standard" mode. {advice}', "late-evidence")
                day = iso_day(day, f"{path}: as_of_date")
                k, recency = rest.get("k"), rest.get("recency")
                return Request(query, day, k if type(k) is int and k > 0 else 5, str(recency) if recency else None)
        raise InputError(f"{path} needs a response, and a request with query and as_of_date. Mend or remove it.")

    def search(self, request: Request) -> Reply:
        that_day = self._files.get(request.as_of, {})
        if (found := that_day.get(_plain(request.query))) is None:
            others = f"; that day has {some(saved.query for _, saved in that_day.values())}" if that_day else ""
            return Reply(problem=f'no file has the query "{request.query}" as of {request.as_of}{others}', failed=True)
        reply = self._parser.parse(self._read(found[0])[0])
        reply.request = found[1]
        return reply
