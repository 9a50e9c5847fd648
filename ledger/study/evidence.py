"""Fetching evidence from the source that a user names."""

from contextlib import closing
from dataclasses import replace

from ledger.errors import at_least, whole
from ledger.results import Result
from ledger.running import fetch as fetching
from ledger.running.fetch import FetchOptions
from ledger.sources.choose import searching
from ledger.sources.options import Search
from ledger.writer.workspace import Workspace


def fetch(workspace: Workspace, source: Search | str, options: FetchOptions) -> Result:
    at_least(0, price=options.price)
    limit = whole("limit", options.limit, least=0)
    concurrency = whole("concurrency", options.concurrency, least=1)
    chosen = searching(source)
    with closing(chosen.source):
        return fetching.fetch(workspace, chosen, replace(options, limit=limit, concurrency=concurrency))
