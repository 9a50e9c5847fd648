"""Opening the source that a user names."""

import re
from datetime import timedelta

from ledger.evidence.kinds import SEARCH
from ledger.evidence.source import ConfiguredSource, Source
from ledger.evidence.sources.corpus import Corpora, Corpus
from ledger.evidence.sources.plugin import Plugin
from ledger.evidence.sources.saved import Saved
from ledger.kernel.errors import InputError
from ledger.providers.rate_limit import RateLimiter
from ledger.settings.evidence import Search

_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def open_source(search: Search, corpora: Corpora | None = None) -> ConfiguredSource:
    """Return the source with its settings. The caller closes the source."""
    limiter = RateLimiter(search.rate, search.max_requests)
    source = _source(search, limiter, corpora)
    if SEARCH not in source.kinds:
        search.refuse("k", "recency")
    return ConfiguredSource(source, limiter, search.k, search.recency, allows_live=search.live)


def _window(recency: str | None) -> timedelta | None:
    if recency is None:
        return None
    match = re.fullmatch(r"(?P<number>[1-9][0-9]{0,4})(?P<unit>[hdw])", recency)
    if match is None:
        raise InputError(f'"{recency}" is not a recency. Give hours, days or weeks, as in 36h, 7d or 4w.')
    return int(match["number"]) * _UNITS[match["unit"]]


def _source(search: Search, limiter: RateLimiter, corpora: Corpora | None) -> Source:
    window = _window(search.recency)  # for every source, so that a malformed one is refused before it is sent
    if not isinstance(search.source, str):
        return Plugin(search.source, search.reading, limiter)
    scheme, _, where = search.source.partition(":")
    if scheme == "corpus" and where:
        return Corpus(where, search.reading, window, corpora)
    if scheme == "ariselabs" and not where:
        from ledger.evidence.sources.ariselabs import AriseLabs  # httpx is slow to load

        return AriseLabs(search, limiter)
    if scheme == "saved" and where:
        return Saved(where, search.reading)
    if where:
        return Plugin(search.source, search.reading, limiter)
    raise InputError(f'there is no source "{search.source}". Use ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT.')
