"""Dates and times as people write them. Nothing here depends on the machine's locale or time zone."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from ledger.files.times import Written, since_midnight, standard_form
from ledger.kernel.errors import InputError
from ledger.scoring import cells

Moment = date | datetime  # a datetime is in UTC

_NAMES = "january february march april may june july august september october november december".split()
_MONTHS = {spelling: number for number, name in enumerate(_NAMES, 1) for spelling in (name, name[:3])} | {"sept": 9}
_CLOCK = re.compile(
    r"(?:t|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap])?(?:\.?m\.?)? ?"
    r"(z|utc|gmt|(?:utc|gmt)?[+-]\d{1,2}(?::?\d\d)?|[a-z]{2,5})?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d{1,2})\2(\d{1,2})")
_EAST_ASIAN = re.compile(r"(\d{4})[年년] ?(\d{1,2})[月월] ?(\d{1,2})[日일]")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_DAY_NAME = re.compile(r"(\d{1,2})(?:st|nd|rd|th|\.)?[ -](?:of )?([a-z]+)\.?,?[ -](\d{4}|\d\d)")
_NAME_DAY = re.compile(r"([a-z]+)\.?[ -](\d{1,2})(?:st|nd|rd|th)?,?[ -](\d{4})")
_STAMP_OF_AN_HOUR = re.compile(r"20[0-4]\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])")
_AS_RECORDED = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\dZ", re.ASCII)
_MOST_KNOWN = 50_000  # cells that are remembered, since a file repeats its days
_UTC_NAMES = ("z", "utc", "gmt")
# What follows an offset only says it again: +0000 UTC, -0500 (EST), +01:00[Europe/Paris].
_AFTER_THE_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)? ?(?:z|(?:gmt)?[+-]\d\d:?\d\d))(?: [a-z]{3,5}| ?\([^()]*\)|\[[^][]*\])$"
)


class _Unclear(ValueError):
    """Its message says what is wrong with a date, and follows the cell's text."""


class _OfTheWholeFile(_Unclear):
    """It puts the file's other dates in doubt too, or an option settles it for all of them."""


def _zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d{1,2}?):?(?P<minutes>\d\d)?", name.lower()):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    return UTC if name.lower() in _UTC_NAMES else ZoneInfo(name)


def _clean(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # or nanoseconds would be written with an exponent
    found = cells.text(cell)
    if found is None or cells.is_nothing(found) or found.casefold() in ("nan", "nat"):
        return None
    text = " ".join(unicodedata.normalize("NFKC", found).lower().split()).replace("\N{MINUS SIGN}", "-")
    return _AFTER_THE_OFFSET.sub(r"\1", _WEEKDAY.sub("", text))


@lru_cache(maxsize=4096)
def _order_shown(cell: str) -> str | None:
    """The order of day and month, if one of the two numbers is too large to be a month."""
    match = _YEAR_LAST.match(_WEEKDAY.sub("", cell.strip().lower()))
    if match is None:
        return None
    first, second = int(match[1]), int(match[3])
    if second <= 12 < first <= 31:
        return "dmy"
    if first <= 12 < second <= 31:
        return "mdy"
    return None


def has_times_of_day(column: Iterable[Any]) -> bool:
    """Other than midnight."""
    clocks = (_CLOCK.search(str(cell).strip().lower()) for cell in column)
    return any(clock is not None and any(int(part or 0) for part in clock.groups()[:4]) for clock in clocks)


def _require_no_stamps_of_hours(column: list[Any]) -> None:
    """2025022718 is a Unix time in 2034. That is believed, unless the whole column looks like days and hours."""
    texts = (text for cell in column if cell is not None and (text := str(cell).strip()))
    first = next(texts, "")
    if _STAMP_OF_AN_HOUR.fullmatch(first) and all(map(_STAMP_OF_AN_HOUR.fullmatch, texts)):
        raise InputError(f'"{first}" could be a day and an hour, or a Unix time. Write it as YYYY-MM-DDTHH:MM.')


class Dates:
    """Reads the dates of one file. One that shows whether the day or the month leads settles it for all."""

    def __init__(
        self, columns: Iterable[list[Any] | None], order: str | None, zone: str | None, *, are_times: bool = False
    ) -> None:
        """With `are_times`, a midnight with no zone is a time like any other, and not a spreadsheet's date."""
        self._are_times = are_times
        try:
            self._zone = _zone(zone) if zone else None
        except (KeyError, ValueError, OSError):
            raise InputError(f'there is no time zone "{zone}". Try UTC, +01:00 or America/New_York.') from None
        if order not in (None, "dmy", "mdy", "ymd"):
            raise InputError("the date order is dmy, mdy or ymd.")
        self._order_was_given = order is not None
        self._known: dict[str, Moment | None] = {}
        self._order = order
        for column in filter(None, columns):
            _require_no_stamps_of_hours(column)
            shown = (_order_shown(cell) for cell in column if isinstance(cell, str))
            self._order = self._order or next(filter(None, shown), None)

    def read(self, cell: Any) -> Moment | None:
        if type(cell) is not str:
            return self._read(cell)
        if cell not in self._known:
            if len(self._known) == _MOST_KNOWN:
                self._known.clear()
            self._known[cell] = self._read(cell)
        return self._known[cell]

    def _read(self, cell: Any) -> Moment | None:
        text = _clean(cell)
        if text is None:
            return None
        try:
            written = standard_form(text) or self._as_people_write(text)
            has_no_zone = written.zone is None and written.abbreviation is None and not written.is_utc_by_custom
            if written.clock is None or (not written.clock and has_no_zone and not self._are_times):
                return written.day  # spreadsheets write a date as its zoneless midnight
            local = datetime.combine(written.day, time()) + written.clock
            return local.replace(tzinfo=self._zone_of(written, local)).astimezone(UTC)
        except _OfTheWholeFile as error:
            raise cells.Ambiguous(f'"{cells.text(cell):.60}" {error}') from None
        except _Unclear as error:
            raise ValueError(f'"{cells.text(cell):.60}" {error}') from None
        except (ValueError, OverflowError):
            raise ValueError(f'"{cells.text(cell):.60}" is not a real date. Write it as YYYY-MM-DD') from None

    def _zone_of(self, written: Written, local: datetime) -> tzinfo:
        if written.abbreviation is not None:
            zone = self._meaning_of(written.abbreviation, local) or written.zone
            if zone is None:
                unclear = _OfTheWholeFile if self._zone is None else _Unclear
                raise unclear(
                    "has a zone's abbreviation, which can mean several. "
                    "Pass a --timezone that has it, such as America/New_York for EST, or use an offset such as -05:00"
                )
            return zone
        zone = written.zone or self._zone
        if zone is None and not written.is_utc_by_custom:
            raise _OfTheWholeFile("has a time of day but no zone. Pass --timezone, such as --timezone UTC")
        return zone or UTC

    def _meaning_of(self, abbreviation: str, local: datetime) -> tzinfo | None:
        """In the zone that was given. Feeds write EST all the year, so winter and summer are tried too."""
        for moment in (local, local.replace(month=1, day=15), local.replace(month=7, day=15)):
            there = moment.replace(tzinfo=self._zone)
            offset = there.utcoffset()
            if offset is not None and there.tzname() == abbreviation:
                return timezone(offset)
        there = local.replace(tzinfo=self._zone)
        in_any_season = re.sub("^([ECMP])[SD]T$", r"\1T", there.tzname() or "")  # as ET is
        return self._zone if abbreviation == in_any_season else None

    def _as_people_write(self, text: str) -> Written:
        match = _CLOCK.search(text)
        if match is None:
            return Written(self._day(text))
        hour, minute, second, fraction, half, zone = match.groups()
        microseconds = (fraction or "").ljust(6, "0")[:6]
        clock = time(_hour_of_day(int(hour), half), int(minute), int(second or 0), int(microseconds))
        written = Written(self._day(text[: match.start()]), since_midnight(clock))
        if zone is None:
            return written
        if zone.isalpha() and zone not in _UTC_NAMES:
            return written._replace(abbreviation=zone.upper())
        return written._replace(zone=_zone(zone))

    def _day(self, text: str) -> date:
        if match := _YEAR_FIRST.fullmatch(text):
            year, separator, month, day = match.groups()
            if separator or len(text) == len("20250301"):
                return date(int(year), int(month), int(day))
        if match := _EAST_ASIAN.fullmatch(text):
            return date(int(match[1]), int(match[2]), int(match[3]))
        if match := _YEAR_LAST.fullmatch(text):
            return self._day_in_numbers(match)
        if (match := _DAY_NAME.fullmatch(text)) and match[2] in _MONTHS:
            return date(_year(match[3]), _MONTHS[match[2]], int(match[1]))
        if (match := _NAME_DAY.fullmatch(text)) and match[1] in _MONTHS:
            return date(int(match[3]), _MONTHS[match[1]], int(match[2]))
        raise _Unclear("is not a date. Write it as YYYY-MM-DD")

    def _day_in_numbers(self, match: re.Match[str]) -> date:
        """Three numbers, of which the first has at most two digits."""
        first_digits, separator, second_digits, last_digits = match.groups()
        first, second = int(first_digits), int(second_digits)
        if self._order == "ymd" and len(last_digits) == 2:
            return date(_year(first_digits), second, int(last_digits))
        looks_like_short_iso = separator == "-" and len(first_digits) == len(last_digits) == 2 and second <= 12
        if looks_like_short_iso and not self._order_was_given:
            raise _OfTheWholeFile("could have its year first or last. Pass --date-order ymd, dmy or mdy")
        if self._order in (None, "ymd") and first != second and max(first, second) <= 12:
            raise _OfTheWholeFile("could be day first or month first. Pass --date-order dmy or --date-order mdy")
        if _order_shown(match[0]) not in (None, self._order):
            raise _OfTheWholeFile(f"is not in the order {self._order}, unlike the other dates. Write all in one way")
        if self._order == "mdy":
            return date(_year(last_digits), first, second)
        return date(_year(last_digits), second, first)

    def day(self, cell: Any) -> str | None:
        """The UTC day in which a moment falls."""
        moment = self.read(cell)
        return moment.isoformat()[:10] if moment else None

    def utc_time(self, cell: Any) -> datetime | None:
        """A bare day is taken at its start."""
        moment = self.read(cell)
        if moment is None or isinstance(moment, datetime):
            return moment
        return datetime.combine(moment, time(), UTC)

    def instant(self, cell: Any) -> str | None:
        """That time as events record it, to the second."""
        if type(cell) is str and _AS_RECORDED.fullmatch(cell):  # as most are in a large corpus
            with suppress(ValueError):
                datetime.fromisoformat(cell)
                return cell
        moment = self.utc_time(cell)
        return moment.isoformat()[:19] + "Z" if moment else None


def _hour_of_day(hour: int, half: str | None) -> int:
    """`half` is "a" or "p", on a twelve-hour clock."""
    if half is None or hour > 12:
        return hour
    return hour % 12 + 12 if half == "p" else hour % 12


def _year(digits: str) -> int:
    """Two digits are 1970 to 2069."""
    number = int(digits)
    if len(digits) == 4:
        return number
    return 1900 + number if number >= 70 else 2000 + number
