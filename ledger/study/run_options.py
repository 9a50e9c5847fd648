"""What `run` and `predict` are told about a run, whoever makes its predictions."""

import calendar
import re
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from ledger.core.fields import AgentPins
from ledger.running.recording import RunRequest
from ledger.verify.policy import iso_day


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    name: str
    split: str | None
    evidence: str | None
    config: dict[str, Any] | None
    unblinded: bool
    primary: bool
    trained_by: str | None
    knowledge_cutoff: date | str | None

    def request(self, agent: AgentPins) -> RunRequest:
        """For an agent that has pinned what it knows of itself."""
        pins = replace(agent, trained_by=self.trained_by, knowledge_cutoff=_last_day(self.knowledge_cutoff))
        return RunRequest(self.name, pins, self.evidence, self.unblinded, self.primary)


def _last_day(cutoff: date | str | None) -> str | None:
    """A year or a month counts up to its last day."""
    if cutoff is None:
        return None
    match = re.fullmatch(r"(?P<year>[1-9]\d{3})(?:-(?P<month>0[1-9]|1[0-2]))?", str(cutoff))
    if match is None:
        return iso_day(cutoff, "--knowledge-cutoff")
    year, month = int(match["year"]), int(match["month"] or 12)
    _, days = calendar.monthrange(year, month)
    return date(year, month, days).isoformat()
