"""Opening the source that a user names."""

import re
from dataclasses import replace
from datetime import timedelta

from ledger.evidence.kinds import SEARCH
from ledger.evidence.options import Search, options_unused_by
from ledger.evidence.source import ConfiguredSource, Source
from ledger.evidence.sources.corpus import Corpus
from ledger.evidence.sources.plugin import Plugin
from ledger.evidence.sources.saved import Saved
from ledger.kernel.errors import InputError, at_least, whole
from ledger.providers.rate_limit import RateLimiter

MAX_K = 500
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def open_source(search: Search | str) -> ConfiguredSource:
    """Check the options, and return the source with them. The caller closes the source."""
    search = search if isinstance(search, Search) else Search(search)
    search = replace(search, k=whole("k", search.k, least=1), retries=whole("retries", search.retries, least=0))
    at_least(0, max_requests=search.max_requests)
    at_least(0.001, rate=search.rate, timeout=search.timeout)
    if search.k > MAX_K:
        raise InputError(f"k is at most {MAX_K}.")
    _refuse_unused(search, options_unused_by(search.source))
    limiter = RateLimiter(search.rate, search.max_requests)
    source = _source(search, limiter)
    if SEARCH not in source.kinds:
        _refuse_unused(search, ("k", "recency"))
    return ConfiguredSource(source, limiter, search.k, search.recency, allows_live=search.live)


def _refuse_unused(search: Search, options: tuple[str, ...]) -> None:
    for name in options:
        if getattr(search, name) != getattr(Search, name):
            raise InputError(f"--{name.replace('_', '-')} has no effect on this source. Drop it.")


def _window(recency: str | None) -> timedelta | None:
    if recency is None:
        return None
    match = re.fullmatch(r"(?P<number>[1-9][0-9]{0,4})(?P<unit>[hdw])", recency)
    if match is None:
        raise InputError(f'"{recency}" is not a recency. Give hours, days or weeks, as in 36h, 7d or 4w.')
    return int(match["number"]) * _UNITS[match["unit"]]


def _source(search: Search, limiter: RateLimiter) -> Source:
    window = _window(search.recency)  # for every source, so that a malformed one is refused before it is sent
    if not isinstance(search.source, str):
        return Plugin(search.source, search.reading, limiter)
    scheme, _, where = search.source.partition(":")
    if scheme == "corpus" and where:
        return Corpus(where, search.reading, window)
    if scheme == "ariselabs" and not where:
        from ledger.evidence.sources.ariselabs import AriseLabs  # httpx is slow to load

        return AriseLabs(search, limiter)
    if scheme == "saved" and where:
        return Saved(where, search.reading)
    if where:
        return Plugin(search.source, search.reading, limiter)
    raise InputError(f'there is no source "{search.source}". Use ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT.')


searching = open_source  # MOVED
