"""Fetching evidence from the source that a user names."""

from contextlib import closing

from ledger.errors import at_least, whole_from
from ledger.results import Result
from ledger.running import fetch as fetching
from ledger.running.fetch import FetchOptions
from ledger.sources.choose import searching
from ledger.sources.options import Search
from ledger.writer.workspace import Workspace


def fetch(workspace: Workspace, source: Search | str, options: FetchOptions) -> Result:
    at_least(0, price=options.price)
    whole_from(0, limit=options.limit)
    whole_from(1, concurrency=options.concurrency)
    chosen = searching(source)
    with closing(chosen.source):
        return fetching.fetch(workspace, chosen, options)
