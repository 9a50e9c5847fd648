"""Where and how to search."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ledger.files.options import Reading


@dataclass(frozen=True)
class Search:
    """`source` is "ariselabs", "corpus:PATH", "saved:DIR", "MODULE:OBJECT", or such an object itself.

    The other fields are the options of `ledger fetch` with the same names. `reading` says how to read a
    corpus; for the other sources, its `map` and `timezone` say how to read a hit.
    """

    source: Any
    _: KW_ONLY
    k: int = 5
    recency: str | None = None
    base_url: str | None = None
    rate: float | None = None
    max_requests: int | None = None
    timeout: float = 60
    retries: int = 3
    live: bool = False
    reading: Reading = field(default_factory=Reading)


def options_unused_by(source: Any) -> tuple[str, ...]:
    """The fields of `Search` that would have no effect."""
    if source == "ariselabs":
        return ()
    of_a_server = ("base_url", "timeout", "retries")
    if isinstance(source, str) and source.startswith("corpus:"):
        return (*of_a_server, "rate", "max_requests")
    if isinstance(source, str) and source.startswith("saved:"):
        return (*of_a_server, "rate", "max_requests", "k", "recency")
    return of_a_server
