"""Settings for evidence: `fetch`, and the source that it or a run searches."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any

from pydantic import Field, SkipValidation
from pydantic.dataclasses import dataclass

from ledger.kernel.errors import InputError
from ledger.kernel.state import DEFAULT_SET
from ledger.settings.files import ANY_FILE, Reading
from ledger.settings.model import PUBLIC, Address, Amount, Count, Nested, Option, PositiveCount, Rate, Seconds, Settings

MAX_K = 500
SEARCH_TIMEOUT = 60  # seconds
DEFAULT_RETRIES = 3

Limit = Annotated[Count | None, Option("N", "Do N cases, and leave the rest to resume.")]


@dataclass(frozen=True)
class Search(Settings):
    """A source of evidence, and how to search it.

    `source` is "ariselabs", "corpus:PATH", "saved:DIR", "MODULE:OBJECT", or such an object itself. The other fields are
    the options of `ledger fetch` with the same names. `reading` says how to read a corpus; for the other sources, its
    `map` and `timezone` say how to read a hit.
    """

    __pydantic_config__ = PUBLIC

    source: Annotated[Any, Option("SOURCE", "Where to search: ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT.")]
    _: KW_ONLY
    k: Annotated[PositiveCount, Field(le=MAX_K), Option("N", "Documents for each search.")] = 5
    recency: Annotated[str | None, Option("7d", "Only documents indexed within this long of the cutoff's end.")] = None
    live: Annotated[bool, Option(None, "Also search for a cutoff day that has not ended.")] = False
    max_requests: Annotated[Count | None, Option("N", "A hard budget of search requests, retries included.")] = None
    base_url: Annotated[Address | None, Option("URL", "Another scheme and host for ariselabs.")] = None
    rate: Annotated[Rate | None, Option("N", "At most N requests a second.")] = None
    retries: Annotated[Count, Option("N", "Further attempts after a transient error.")] = DEFAULT_RETRIES
    timeout: Annotated[Seconds, Option("SECONDS", "For each search.")] = SEARCH_TIMEOUT
    reading: Annotated[Reading, ANY_FILE] = field(default_factory=Reading)

    def __post_init__(self) -> None:
        self.refuse(*options_unused_by(self.source))

    def refuse(self, *unused: str) -> None:
        """Raise InputError if any of these fields, for which the source has no use, was given."""
        if unused and (flags := self.given(*unused)):
            raise InputError(f"{flags[0]} has no effect on this source. Drop it.")


def options_unused_by(source: Any) -> tuple[str, ...]:
    """Return the fields of `Search` that would have no effect on this source."""
    if source == "ariselabs":
        return ()
    of_a_server = ("base_url", "timeout", "retries")
    if isinstance(source, str) and source.startswith("corpus:"):
        return (*of_a_server, "rate", "max_requests")
    if isinstance(source, str) and source.startswith("saved:"):
        return (*of_a_server, "rate", "max_requests", "k", "recency")
    return of_a_server


def as_search(source: Search | str) -> Search:
    """A source alone stands for that source with the default settings."""
    return source if isinstance(source, Search) else Search(source)


@dataclass(frozen=True)
class FetchSettings(Settings):
    source: Annotated[SkipValidation[Search | str], Nested(Search)]
    _: KW_ONLY
    name: Annotated[str, Option("SET", "The evidence set to fill.")] = DEFAULT_SET
    split: Annotated[str | None, Option("NAME", "A name, or a pattern such as 'week-*'. Default: every split.")] = None
    limit: Limit = None
    concurrency: Annotated[PositiveCount | None, Option("N", "Default: 4 for ariselabs, else 1.")] = None
    dry_run: Annotated[bool, Option(None, "Count the requests, and send none.")] = False
    price: Annotated[Amount | None, Option("X", "The price of one request, to give the cost.")] = None
