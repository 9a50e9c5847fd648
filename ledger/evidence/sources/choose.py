"""From a source's name to the source."""

import re
from dataclasses import replace
from datetime import timedelta

from ledger.evidence.options import Search, options_unused_by
from ledger.evidence.source import Searching, Source
from ledger.evidence.sources.corpus import Corpus
from ledger.evidence.sources.plugin import Plugin
from ledger.evidence.sources.saved import Saved
from ledger.kernel.errors import InputError, at_least, whole
from ledger.providers.rate_limit import Meter

MAX_K = 500
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def searching(search: Search | str) -> Searching:
    search = search if isinstance(search, Search) else Search(search)
    search = replace(search, k=whole("k", search.k, least=1), retries=whole("retries", search.retries, least=0))
    at_least(0, max_requests=search.max_requests)
    at_least(0.001, rate=search.rate, timeout=search.timeout)
    if search.k > MAX_K:
        raise InputError(f"k is at most {MAX_K}.")
    for name in options_unused_by(search.source):
        if getattr(search, name) != getattr(Search, name):
            raise InputError(f"--{name.replace('_', '-')} has no effect on this source. Drop it.")
    meter = Meter(search.rate, search.max_requests)
    return Searching(_source(search, meter), meter, search.k, search.recency, allows_live=search.live)


def _window(recency: str | None) -> timedelta | None:
    if recency is None:
        return None
    match = re.fullmatch(r"(?P<number>[1-9][0-9]{0,4})(?P<unit>[hdw])", recency)
    if match is None:
        raise InputError(f'"{recency}" is not a recency. Give hours, days or weeks, as in 36h, 7d or 4w.')
    return int(match["number"]) * _UNITS[match["unit"]]


def _source(search: Search, meter: Meter) -> Source:
    window = _window(search.recency)  # for every source, so that a malformed one is refused before it is sent
    if not isinstance(search.source, str):
        return Plugin(search.source, search.reading, meter)
    kind, _, where = search.source.partition(":")
    if kind == "corpus" and where:
        return Corpus(where, search.reading, window)
    if kind == "ariselabs" and not where:
        from ledger.evidence.sources.ariselabs import AriseLabs  # httpx is slow to load

        return AriseLabs(search, meter)
    if kind == "saved" and where:
        return Saved(where, search.reading)
    if where:
        return Plugin(search.source, search.reading, meter)
    raise InputError(f'there is no source "{search.source}". Use ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT.')
