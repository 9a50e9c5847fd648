"""Settings for evidence: `fetch`, and the sources that it or a run uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SkipValidation
from pydantic.dataclasses import dataclass

from ledger.kernel.errors import InputError
from ledger.kernel.state import DEFAULT_SET
from ledger.settings.files import ANY_FILE, Reading
from ledger.settings.model import (
    PUBLIC,
    Address,
    Amount,
    Count,
    Group,
    Nested,
    Option,
    PositiveCount,
    Rate,
    Seconds,
    Settings,
)

MAX_K = 500
SEARCH_TIMEOUT = 60  # seconds
DEFAULT_RETRIES = 3

Limit = Annotated[Count | None, Option("N", "Do N cases, and leave the rest to resume.")]

_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)  # of a source
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
# The fields of `Search` that each kind of source can use, by its scheme. None is for a user's own code.
_OF_A_SEARCH = ("k", "recency")
_OF_REQUESTS = ("rate", "max_requests")
_OF_A_SERVER = ("base_url", "timeout", "retries", *_OF_REQUESTS)
_USED_BY = {
    "corpus": ("reading", *_OF_A_SEARCH),
    "series": ("reading", "delay", "projections"),
    "saved": ("reading",),
    "wikipedia": _OF_A_SERVER,
    "ariselabs": ("reading", *_OF_A_SEARCH, *_OF_A_SERVER),
    None: ("reading", *_OF_A_SEARCH, *_OF_REQUESTS),
}


def _one_or_several(given: Any) -> Any:
    """The command line gives a list even for one source. A study file gives a source's own options as a table."""
    if type(given) in (list, tuple):
        return given[0] if len(given) == 1 and not isinstance(given[0], Search) else given
    if type(given) is dict:
        return {name: _from_a_table(spec) if type(spec) is dict else spec for name, spec in given.items()}
    return given


def _from_a_table(table: dict[str, Any]) -> "Search":
    return Search(**Search.arguments_from({key.replace("-", "_"): value for key, value in table.items()}))


@dataclass(frozen=True)
class Search(Settings):
    """A source of evidence, or several, and how to search it.

    `source` is "corpus:FILE", "series:FILE", "wikipedia", "ariselabs", "saved:DIR", "MODULE:OBJECT", or such an object
    itself. The other fields are the options of `ledger fetch` with the same names. `reading` says how to read a file;
    for the other sources, its `map` and `timezone` say how to read a hit.

    Several sources are a list of "NAME=SOURCE", or a dict by name. Each takes those options that it can use, and may
    be a `Search` with options of its own.
    """

    __pydantic_config__ = PUBLIC

    source: Annotated[
        SkipValidation[Sequence[Any] | Any],
        AfterValidator(_one_or_several),
        Option(
            "[NAME=]SOURCE",
            "corpus:FILE, series:FILE, wikipedia, ariselabs, saved:DIR or MODULE:OBJECT. A run can have several.",
        ),
    ]
    _: KW_ONLY
    k: Annotated[PositiveCount, Field(le=MAX_K), Option("N", "Documents for each search.")] = 5
    recency: Annotated[str | None, Option("7d", "Only documents indexed within this long of the cutoff's end.")] = None
    delay: Annotated[
        str | None, Option("4d", "A series was released this much later than its file says.", group=Group.SOURCES)
    ] = None
    projections: Annotated[
        bool, Option(None, "A series may have values for days after their release.", group=Group.SOURCES)
    ] = False
    live: Annotated[bool, Option(None, "Also search for a cutoff day that has not ended.", group=Group.SOURCES)] = False
    max_requests: Annotated[
        Count | None, Option("N", "A hard budget of search requests, retries included.", group=Group.SOURCES)
    ] = None
    base_url: Annotated[
        Address | None, Option("URL", "Another server for ariselabs or wikipedia.", group=Group.SOURCES)
    ] = None
    rate: Annotated[Rate | None, Option("N", "At most N requests a second.", group=Group.LIMITS)] = None
    retries: Annotated[Count, Option("N", "Further attempts after a transient error.", group=Group.LIMITS)] = (
        DEFAULT_RETRIES
    )
    timeout: Annotated[Seconds, Option("SECONDS", "For each search.", group=Group.LIMITS)] = SEARCH_TIMEOUT
    reading: Annotated[Reading, ANY_FILE] = field(default_factory=Reading)

    def __post_init__(self) -> None:
        unused = options_unused_by(self.source)
        flags = [flag for name in unused if name != "reading" for flag in self.given(name)]
        if "reading" in unused:
            flags += self.reading.given()
        if flags:
            which = "this source" if len(named_sources(self.source)) == 1 else "these sources"
            raise InputError(f"{flags[0]} has no effect on {which}. Drop it.")


AnySources = Search | str | Sequence[Search | str] | Mapping[str, Any]


def scheme_of(spec: Any) -> str | None:
    """Return which of the built-in sources this is, or None for any other."""
    if not isinstance(spec, str):
        return None
    scheme, _, where = spec.partition(":")
    is_built_in = scheme in ("corpus", "series", "saved") if where else scheme in ("wikipedia", "ariselabs")
    return scheme if is_built_in else None


def named_sources(source: Any) -> dict[str | None, Any]:
    """Return each source by its name. One alone needs no name. Among several, a built-in one has its scheme."""
    if type(source) is dict:
        pairs = list(source.items())
    elif type(source) in (list, tuple):
        pairs = [_with_name(each, is_alone=len(source) == 1) for each in source]
    else:
        pairs = [_with_name(source, is_alone=True)]
    if not pairs:
        raise InputError("the list of sources is empty. Name one, or leave it out.")
    named: dict[str | None, Any] = {}
    for name, spec in pairs:
        if name is not None and not _NAME.fullmatch(str(name)):
            raise InputError(f'"{name}" cannot name a source. Use a letter, and then letters, digits, _ or -.')
        if name in named:
            raise InputError(f'two sources have the name "{name}". Give each its own, as in NAME=SOURCE.')
        inner = _spec_in(spec)
        if isinstance(inner, list | tuple | dict | int | float) or inner in (None, ""):
            raise InputError(f"a source is one string, such as corpus:FILE, and not {inner!r:.60}.")
        named[name] = spec
    return named


def _with_name(spec: Any, *, is_alone: bool) -> tuple[str | None, Any]:
    if isinstance(spec, str):
        name, sign, rest = spec.partition("=")
        if sign and ":" not in name:  # or else the sign is in a path
            return name.strip(), rest.strip()
    if is_alone:
        return None, spec
    scheme = scheme_of(_spec_in(spec))
    if scheme is None:
        raise InputError(f"among several sources, {spec!s:.60} needs a name. Give it as NAME=SOURCE.")
    return scheme, spec


def _spec_in(source: Any) -> Any:
    return source.source if isinstance(source, Search) else source


def options_unused_by(source: Any) -> list[str]:
    """Return the fields of `Search` that would have no effect on this source, or on any of these."""
    schemes = [scheme_of(_spec_in(spec)) for spec in named_sources(source).values()]
    used = {name for scheme in schemes for name in _USED_BY[scheme]}
    every = dict.fromkeys(name for names in _USED_BY.values() for name in names)
    return [name for name in every if name not in used]


def duration(text: str | None, noun: str) -> timedelta | None:
    if text is None:
        return None
    match = re.fullmatch(r"(?P<number>[1-9][0-9]{0,4})(?P<unit>[hdw])", text)
    if match is None:
        raise InputError(f'"{text}" is not a {noun}. Give hours, days or weeks, as in 36h, 7d or 4w.')
    return int(match["number"]) * _UNITS[match["unit"]]


def as_search(source: AnySources) -> Search:
    """A source alone stands for that source with the default settings."""
    return source if isinstance(source, Search) else Search(source)


@dataclass(frozen=True)
class FetchSettings(Settings):
    source: Annotated[SkipValidation[Search | str], Nested(Search)]
    _: KW_ONLY
    name: Annotated[str, Option("SET", "The evidence set to fill.")] = DEFAULT_SET
    split: Annotated[str | None, Option("NAME", "A name, or a pattern such as 'week-*'. Default: every split.")] = None
    limit: Limit = None
    concurrency: Annotated[
        PositiveCount | None, Option("N", "Default: 4 for ariselabs, else 1.", group=Group.LIMITS)
    ] = None
    dry_run: Annotated[bool, Option(None, "Count the requests, and send none.")] = False
    price: Annotated[Amount | None, Option("X", "The price of one request, to give the cost.", group=Group.LIMITS)] = (
        None
    )
