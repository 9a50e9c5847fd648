"""Where and how to search."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ledger.files.options import Reading


@dataclass(frozen=True)
class Search:
    """`source` is "ariselabs", "corpus:PATH", "saved:DIR", "MODULE:OBJECT", or such an object itself.

    The other fields are the options of `ledger fetch` with the same names. `reading` is for a corpus.
    """

    source: Any
    _: KW_ONLY
    k: int = 5
    recency: str | None = None
    base_url: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None
    max_requests: int | None = None
    timeout: float = 60
    retries: int = 3
    reading: Reading = field(default_factory=Reading)
