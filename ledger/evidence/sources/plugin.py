"""A user's own source: a function, or an object or class with a `search` method.

It is called as `search(query, as_of=, k=, recency=)`, where `as_of` is the cutoff as YYYY-MM-DD, and returns hits as
`hits.py` reads them. A hit's `superseded_at` is dropped, but does not hide the hit as it would in a corpus: that is for
the user's code to do.
"""

import inspect
import json
from pathlib import Path
from typing import Any

from ledger.evidence.source import Reply, Request, Source
from ledger.evidence.sources.hits import HitParser, saved_exchange
from ledger.kernel.errors import InputError, Unavailable
from ledger.providers.rate_limit import RateLimiter
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor
from ledger.settings.files import Reading
from ledger.usercode import loading
from ledger.usercode.loading import importing_from


def _to_json(value: Any) -> Any:
    """Convert a value that is not JSON: a date to its ISO string, an object to its fields, and any other with `str`."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return getattr(value, "__dict__", None) or str(value)


class Plugin(Source):
    """The source's name includes the hash of its file, so that edited code is not served the old code's replies."""

    is_remote = True

    def __init__(self, spec: Any, reading: Reading, limiter: RateLimiter) -> None:
        found = loading.find(spec)
        self.name = f"{found.label}@{found.sha256[:12]}"
        self._folder = found.folder
        self._parser = HitParser(reading, keeps_further_fields=True)
        self.reading = reading.as_recorded()
        self._limiter = limiter
        self._secrets = detection.within_reach(Path(found.file).parent)
        target = found.load()
        try:
            if inspect.isclass(target):
                with importing_from(self._folder):
                    target = target()
            self._search: Any = getattr(target, "search", target)
            inspect.signature(self._search).bind("query", as_of="", k=1, recency=None)
        except Exception as error:
            raise InputError(f"{found.label} must be callable as search(query, as_of, k, recency): {error}.") from None

    def look_up(self, request: Request) -> Reply:
        self._limiter.take()
        try:
            with importing_from(self._folder):
                hits = list(self._search(request.query, as_of=request.as_of, k=request.k, recency=request.recency))
            response = self._redactor().body(json.dumps({"data": hits}, default=_to_json))
        except Unavailable:
            raise  # how a source stops the whole command
        except Exception as error:
            return Reply(problem=self._redactor().excerpt(f"{type(error).__name__}: {error}"), failed=True)
        asked = {"query": request.query, "as_of": request.as_of, "k": request.k, "recency": request.recency}
        return self.parse(request, saved_exchange(asked, response, is_json=True))

    def _redactor(self) -> Redactor:
        return Redactor.of_environment(self._secrets)

    def parse(self, request: Request, raw: bytes) -> Reply:
        return self._parser.parse(raw)
