"""Noticing that an agent has told its model the real date, which shows the model that the cutoff is long past."""

import re
from datetime import UTC, date, datetime
from functools import cache

from ledger.agents.briefs import Brief, Lookups, lookups_of, with_lookups
from ledger.evidence.kinds import Lookup, R

_MONTHS = "January February March April May June July August September October November December".split()
_AROUND = 40  # characters on each side of the year, within which the rest of a date lies


class RealDate:
    """Watches one case. A question or a document may name that day too, and the agent may then repeat it."""

    def __init__(self, cutoff: date) -> None:
        self.sent: str | None = None  # the first mention, in the agent's words
        now = datetime.now(UTC)
        self._days = {day for day in (now.date(), now.astimezone().date()) if day > cutoff}
        self._was_given = False

    def watched(self, brief: Brief) -> Brief:
        """Note the brief, and return a copy whose lookups are noted too."""
        self.note_given(brief.model_dump_json())
        lookups = lookups_of(brief)
        return brief if lookups is None else with_lookups(brief.model_copy(), _WatchedLookups(lookups, self))

    def note_given(self, text: str) -> None:
        """Note something that the agent was told: its brief, a lookup's result, or a model's reply."""
        if self.sent is None and not self._was_given:
            self._was_given = self._mention_in(text) is not None

    def note_sent(self, request: str) -> None:
        if self.sent is None and not self._was_given:
            self.sent = self._mention_in(request)

    def _mention_in(self, text: str) -> str | None:
        for day in self._days:
            for year in re.finditer(str(day.year), text):  # much quicker than the whole pattern
                if found := _pattern(day).search(text, max(0, year.start() - _AROUND), year.end() + _AROUND):
                    return found[0]
        return None


class _WatchedLookups:
    def __init__(self, lookups: Lookups, real_date: RealDate) -> None:
        self.kinds = lookups.kinds
        self._lookups = lookups
        self._real_date = real_date

    def look_up(self, lookup: Lookup[R]) -> R:
        result = self._lookups.look_up(lookup)
        self._real_date.note_given(result.model_dump_json())
        return result


@cache
def _pattern(day: date) -> re.Pattern[str]:
    month = rf"0?{day.month}"
    number = rf"0?{day.day}"
    name = _MONTHS[day.month - 1]
    named = rf"{name[:3]}({name[3:]})?\.?"
    ordinal = rf"{number}(st|nd|rd|th)?"
    forms = [
        rf"{day.year}[-/.]{month}[-/.]{number}",
        rf"{month}[-/.]{number}[-/.]{day.year}",
        rf"{number}[-/.]{month}[-/.]{day.year}",
        rf"{named} +{ordinal},? +([\d:]+ +([A-Z]+ +)*)?{day.year}",  # `date` puts the time before the year
        rf"{ordinal} +(of +)?{named},? +{day.year}",
    ]
    return re.compile(rf"(?<!\d)({'|'.join(forms)})(?!\d)")
