"""A user's own source: a function, or an object or class with a `search` method."""

import inspect
import json
from typing import Any

from ledger.errors import InputError, Unavailable
from ledger.files.options import Reading
from ledger.sources.hits import Parser, exchange
from ledger.workflow import code
from ledger.workflow.redact import Redactor
from ledger.workflow.sources import Meter, Reply, Request, Source


def _plain(value: Any) -> Any:
    return value.isoformat() if hasattr(value, "isoformat") else getattr(value, "__dict__", None) or str(value)


class Plugin(Source):
    """Its name includes the hash of its file, so that edited code is not served the old code's replies."""

    paid = True

    def __init__(self, spec: Any, reading: Reading, meter: Meter) -> None:
        found = code.find(spec)
        self.name = f"{found.label}@{found.sha256[:12]}"
        self._parser, self._meter, self._redact = Parser(reading), meter, Redactor()
        target = found.load()
        try:
            target = target() if inspect.isclass(target) else target
            self._search: Any = getattr(target, "search", target)
            inspect.signature(self._search).bind("query", as_of="", k=1, recency=None)
        except Exception as error:
            raise InputError(f"{found.label} must be callable as search(query, as_of, k, recency): {error}.") from None

    def search(self, request: Request) -> Reply:
        self._meter.take()
        try:
            hits = list(self._search(request.query, as_of=request.as_of, k=request.k, recency=request.recency))
            response = self._redact.body(json.dumps({"data": hits}, default=_plain))
        except Unavailable:
            raise  # how a source stops the whole command
        except Exception as error:
            return Reply(problem=f"{type(error).__name__}: {error}", failed=True)
        return self.parse(exchange(request._asdict(), response, True))

    def parse(self, raw: bytes) -> Reply:
        return self._parser.parse(raw)
