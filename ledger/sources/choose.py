"""From a source's name to the source."""

import re
from datetime import timedelta

from ledger.errors import InputError, at_least
from ledger.sources.options import Search
from ledger.workflow.sources import Meter, Searching, Source

MAX_K = 500


def searching(search: Search | str) -> Searching:
    search = search if isinstance(search, Search) else Search(search)
    at_least(1, k=search.k)
    at_least(0, max_requests=search.max_requests, retries=search.retries)
    at_least(0.001, rate=search.rate, timeout=search.timeout)
    if search.k > MAX_K:
        raise InputError(f"k is at most {MAX_K}.")
    meter = Meter(search.rate, search.max_requests)
    return Searching(_source(search, meter), meter, search.k, search.recency)


def _window(recency: str | None) -> timedelta | None:
    if recency is None:
        return None
    if not (match := re.fullmatch(r"([1-9][0-9]{0,4})([hdw])", recency)):
        raise InputError(f'"{recency}" is not a recency. Give hours, days or weeks, as in 36h, 7d or 4w.')
    return int(match[1]) * {"h": timedelta(hours=1), "d": timedelta(1), "w": timedelta(7)}[match[2]]


def _source(search: Search, meter: Meter) -> Source:
    window = _window(search.recency)
    kind, _, where = search.source.partition(":") if isinstance(search.source, str) else ("", "", "object")
    if kind == "corpus" and where:
        from ledger.sources.corpus import Corpus

        return Corpus(where, search.reading, window)
    if kind == "ariselabs" and not where:
        from ledger.sources.ariselabs import AriseLabs

        return AriseLabs(search, meter)
    if kind == "saved" and where:
        from ledger.sources.saved import Saved

        return Saved(where, search.reading)
    if where:
        from ledger.sources.plugin import Plugin

        return Plugin(search.source, search.reading, meter)
    raise InputError(f'there is no source "{search.source}". Use ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT.')
