"""A prediction on its way into the ledger, from an agent or a file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class CheckedPrediction:
    """A prediction of any kind that is valid for its case, with what `prediction.committed` records beside it."""

    value: Any
    confidence: float | None = None
    rationale: str | None = None
    cites: tuple[str, ...] = ()
    samples: tuple[Any, ...] = ()
    model: str | None = None
    meta: dict[str, Any] | None = None
    interpolated: int = 0  # how many of its quantiles were
    made_at: str | None = field(default=None, compare=False)
    reused: tuple[str, ...] = ()  # the other runs on whose model replies it rests
    memory_from: str | None = None  # the case whose memory it began with
    memory: bytes | None = None  # the blob of what it changed there
