"""Searches that AriseLabs' sample script saved, as files of {"request": ..., "response": ...}."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ledger.evidence.kinds import SEARCH
from ledger.evidence.source import Reply, Request, Source
from ledger.evidence.sources.hits import HitParser
from ledger.files.decode import decode, read_bytes
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.secrets.redaction import Redactor
from ledger.settings.evidence import Search
from ledger.settings.files import Reading
from ledger.settings.model import iso_day


def _normalized(query: str) -> str:
    return " ".join(query.casefold().split())


class _SavedFile(NamedTuple):
    path: Path
    request: Request


class Saved(Source):
    """A file serves only a case with its query and its date. The file's name is ignored."""

    name = "saved"
    own_settings = True

    def __init__(self, folder: str, reading: Reading) -> None:
        self._parser = HitParser(reading)
        self.reading = reading.as_recorded()
        self._redact = Redactor.of_environment()
        self._files: dict[str, dict[str, _SavedFile]] = {}  # by day, then by query
        digest = sha256()
        for path in sorted(Path(folder).rglob("*.[jJ][sS][oO][nN]")):
            raw = read_bytes(str(path))
            digest.update(raw)
            saved = self._json(path, raw)
            request = self._request(path, saved)
            that_day = self._files.setdefault(request.as_of, {})
            first = that_day.setdefault(_normalized(request.query), _SavedFile(path, request))
            if first.path != path and self._json(first.path, read_bytes(str(first.path))) != saved:
                raise InputError(
                    f"{first.path} and {path} answer the same search differently. Move one out of the folder."
                )
        if not self._files:
            raise InputError(f"there is no .json file in {folder}. Check the path.")
        self.corpus = digest.hexdigest()

    def _text(self, path: Path, raw: bytes) -> str:
        return self._redact.body(decode(raw, str(path)))

    def _json(self, path: Path, raw: bytes) -> Any:
        try:
            return json.loads(self._text(path, raw))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not JSON ({error}). Fix it, or move it out of the folder.") from None

    @staticmethod
    def _request(path: Path, saved: Any) -> Request:
        match saved:
            case {"request": {"query": str(query), "as_of_date": str(day), **rest}, "response": _}:
                if rest.get("mode") != "standard":
                    advice = "Other modes can reach live pages, so move it out of the folder."
                    raise InputError(f'{path} is not a search in "standard" mode. {advice}', Code.LATE_EVIDENCE)
                try:
                    day = iso_day(day)
                except ValueError as error:
                    raise InputError(f"{path}: as_of_date {error}.") from None
                k = rest.get("k")
                if type(k) is not int or k < 1:
                    k = Search.k  # the default
                recency = str(rest["recency"]) if rest.get("recency") else None
                return Request(SEARCH, query, day, k, recency, live=False)
        raise InputError(
            f"{path} needs a response, and a request with query and as_of_date. Fix it, or move it out of the folder."
        )

    def as_answered(self, request: Request) -> Request:
        file = self._files.get(request.as_of, {}).get(_normalized(request.query))
        return request if file is None else request._replace(k=file.request.k, recency=file.request.recency)

    def look_up(self, request: Request) -> Reply:
        that_day = self._files.get(request.as_of, {})
        file = that_day.get(_normalized(request.query))
        if file is None:
            problem = f'no file has the query "{request.query}" as of {request.as_of}'
            if that_day:
                problem += f"; that day has {some(other.request.query for other in that_day.values())}"
            return Reply(problem=problem, failed=True)
        return self._parser.parse(self._text(file.path, read_bytes(str(file.path))).encode())
