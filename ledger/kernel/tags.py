"""A case's tags: those that it declares, and those that every case has."""

from calendar import timegm
from functools import lru_cache

from ledger.kernel import events as ev

HORIZON = "horizon"
CUTOFF = "cutoff"
GROUP = "group"
BUILT_IN = (HORIZON, CUTOFF, GROUP)

_SECONDS_A_DAY = 86_400


def built_in(name: str, spec: ev.Declared, group: str) -> str | None:
    """Return a built-in tag's value, or None for any other name, and for the horizon of a case with no `resolves`."""
    if name == GROUP:
        return group
    if name == CUTOFF:
        return spec.cutoff
    if name == HORIZON and spec.resolves is not None:
        return str(_day_number(spec.resolves) - _day_number(spec.cutoff))
    return None


@lru_cache(maxsize=4096)
def _day_number(day: str) -> int:
    year, month, day_of_month = (int(part) for part in day.split("-"))
    return timegm((year, month, day_of_month, 0, 0, 0)) // _SECONDS_A_DAY
