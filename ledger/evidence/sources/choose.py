"""Opening the sources that a user names."""

from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

from ledger.evidence.kinds import PAGE, SEARCH, SERIES, LookupKind
from ledger.evidence.source import ConfiguredSource, Source, Sources, blamed
from ledger.evidence.sources import hits
from ledger.evidence.sources.corpus import Corpus
from ledger.evidence.sources.local import LocalFiles
from ledger.evidence.sources.plugin import Plugin
from ledger.evidence.sources.saved import Saved
from ledger.evidence.sources.series import Series
from ledger.files import corpus, series
from ledger.kernel.errors import InputError
from ledger.providers.rate_limit import RateLimiter
from ledger.settings.evidence import Search, as_search, duration, named_sources, options_unused_by, scheme_of
from ledger.settings.files import Reading

_FIELDS_OF_FILES = {"corpus": corpus.FIELDS, "series": series.FIELDS}
_APART = "In a study file or in Python, each source can have options of its own."


def kind_served_by(search: Search) -> LookupKind[Any]:
    kinds: dict[str | None, LookupKind[Any]] = {"series": SERIES, "wikipedia": PAGE}
    return kinds.get(scheme_of(search.source), SEARCH)


def separate(search: Search) -> dict[str | None, Search]:
    """Return each source by its name, with its own settings, and with those for all that it can use."""
    sources = {name: as_search(spec) for name, spec in named_sources(search.source).items()}
    for option in (field.name for field in fields(search) if field.name != "source" and search.given(field.name)):
        users = [name for name, own in sources.items() if option not in options_unused_by(own.source)]
        if option == "reading" and len(users) > 1:
            users = [name for name in users if _can_read(sources[name], search.reading)]
            if not users:
                raise InputError(f"no one source can use all of these options for files. {_APART}")
        users = [name for name in users if not sources[name].given(option)]
        if option == "base_url" and len(users) > 1:  # or one server would get the other's key
            raise InputError(f"several of these sources have a server, and they cannot share an address. {_APART}")
        for name in users:
            sources[name] = replace(sources[name], **{option: getattr(search, option)})
    return sources


def _can_read(search: Search, reading: Reading) -> bool:
    """Options for files are for each source that has all the fields that they name."""
    named = {*reading.map, *reading.set}
    scheme = scheme_of(search.source)
    if scheme in _FIELDS_OF_FILES:
        return named <= set(_FIELDS_OF_FILES[scheme])
    return hits.can_read_hits(reading) and named <= hits.FIELDS.keys()


def open_sources(search: Search, files: LocalFiles | None = None) -> Sources:
    """Return the sources with their settings. The caller closes them."""
    sources = Sources()
    with ExitStack() as on_failure:
        on_failure.callback(sources.close)
        for name, own in separate(search).items():
            with blamed(name):
                sources.append(open_source(own, files, name))
        on_failure.pop_all()
    return sources


def open_source(search: Search, files: LocalFiles | None = None, name: str | None = None) -> ConfiguredSource:
    """Return one source with its settings. The caller closes it."""
    window = duration(search.recency, "recency")  # for every source, so that a malformed one is refused at once
    scheme = scheme_of(search.source)
    where = str(search.source).partition(":")[2]
    limiter = RateLimiter(search.rate, search.max_requests)
    source: Source
    if scheme == "corpus":
        source = Corpus(where, search.reading, window, files)
    elif scheme == "series":
        source = Series(where, search, files)
    elif scheme == "saved":
        source = Saved(where, search.reading)
    elif scheme == "ariselabs":
        from ledger.evidence.sources.ariselabs import AriseLabs  # httpx is slow to load

        source = AriseLabs(search, limiter)
    elif scheme == "wikipedia":
        from ledger.evidence.sources import wikipedia

        limiter = RateLimiter(search.rate or wikipedia.usual_rate(search), search.max_requests)
        source = wikipedia.Wikipedia(search, limiter)
    elif where or not isinstance(search.source, str):
        source = Plugin(search.source, search.reading, limiter)
    else:
        raise InputError(
            f'there is no source "{search.source}". '
            "Use corpus:FILE, series:FILE, wikipedia, ariselabs, saved:DIR or MODULE:OBJECT."
        )
    return ConfiguredSource(source, name, limiter, search.k, search.recency, allows_live=search.live)
