"""AriseLabs historical search. It follows the provider's guide, and has not been run against the live service."""

import os
from typing import Any
from urllib.parse import urlsplit

from ledger.evidence.source import Reply, Request, Source
from ledger.evidence.sources.hits import HitParser, saved_exchange
from ledger.providers.errors import Service
from ledger.providers.http import Http
from ledger.providers.rate_limit import RateLimiter
from ledger.providers.servers import bearer, checked_url
from ledger.results import Notes
from ledger.secrets.redaction import url_without_credentials
from ledger.settings.evidence import Search
from ledger.store.workspace import today

HOST = "https://api.ariselabs-search-api.com"
COVERAGE_STARTS = "2025-01-01"


class _SearchService(Service):
    def is_usable(self, reply: dict[str, Any]) -> bool:
        """Hits that come with an error make a degraded search, and not a failed one."""
        return bool(reply.get("data")) or not self.error_in(reply)


class AriseLabs(Source):
    name = "ariselabs"
    is_remote = True
    concurrency = 4

    def __init__(self, search: Search, limiter: RateLimiter) -> None:
        base = urlsplit(checked_url(search.base_url or os.environ.get("ARISELABS_BASE_URL") or HOST))
        self._url = f"{base.scheme}://{base.netloc}/v1/search"
        self.server = "" if self._url.startswith(f"{HOST}/") else url_without_credentials(self._url)
        self._http = Http(search.timeout, search.retries, limiter)
        self._parser = HitParser(search.reading)
        self.reading = search.reading.as_recorded()

    def prepare(self) -> None:
        bearer("ARISELABS_API_KEY", required=True)
        self._http.prepare()

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        if early := [day for day in days if day < COVERAGE_STARTS]:
            notes.warn(f"the provider's coverage starts in 2025; searches before that: {len(early):,}.")

    def look_up(self, request: Request) -> Reply:
        # The other modes can reach live pages, so the mode is not a setting.
        day = min(request.as_of, today())  # the guide does not say that a future day is accepted
        body = {"query": request.query, "mode": "standard", "k": request.k, "as_of_date": day}
        if request.recency:
            body["recency"] = request.recency
        exchange = self._http.last_attempt(
            self._url, body, bearer("ARISELABS_API_KEY", required=True), _SearchService()
        )
        raw = saved_exchange(body, exchange.text, is_json=exchange.json is not None, status=exchange.status)
        if exchange.cause:
            return Reply(problem=exchange.problem, failed=True, is_transient=exchange.is_transient, raw=raw)
        return self.parse(request, raw)

    def parse(self, request: Request, raw: bytes) -> Reply:
        return self._parser.parse(raw)

    def close(self) -> None:
        self._http.close()
