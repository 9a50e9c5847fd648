"""AriseLabs historical search. It follows the provider's guide, and has not met the live service."""

import os
from urllib.parse import urlsplit

from ledger.net.http import Http, bearer, checked_url
from ledger.sources.hits import Parser, exchange
from ledger.sources.options import Search
from ledger.workflow.redact import address
from ledger.workflow.sources import Meter, Reply, Request, Source

HOST = "https://api.ariselabs-search-api.com"
COVERAGE_STARTS = "2025-01-01"


class AriseLabs(Source):
    name = "ariselabs"
    paid = True
    concurrency = 4

    def __init__(self, search: Search, meter: Meter) -> None:
        base = urlsplit(checked_url(search.base_url or os.environ.get("ARISELABS_BASE_URL") or HOST))
        self._url = f"{base.scheme}://{base.netloc}/v1/search"
        self.server = "" if self._url.startswith(f"{HOST}/") else address(self._url)
        self._http = Http(search.timeout, search.retries, meter)
        self._parser = Parser(search.reading)

    def prepare(self) -> None:
        bearer("ARISELABS_API_KEY", required=True)

    def warnings(self, days: list[str]) -> list[str]:
        early = sum(day < COVERAGE_STARTS for day in days)
        return [f"Warning: the provider's coverage starts in 2025; searches before that: {early:,}."] * bool(early)

    def search(self, request: Request) -> Reply:
        # The other modes can reach live pages, so the mode is no setting.
        body = {"query": request.query, "mode": "standard", "k": request.k, "as_of_date": request.as_of}
        body |= {"recency": request.recency} if request.recency else {}
        answer = self._http.post_json(self._url, body, bearer("ARISELABS_API_KEY", required=True), "data")
        raw = exchange(body, answer.text, answer.json is not None, status=answer.status)
        return Reply(problem=answer.problem, failed=True, raw=raw) if answer.cause else self.parse(raw)

    def parse(self, raw: bytes) -> Reply:
        return self._parser.parse(raw)

    def close(self) -> None:
        self._http.close()
