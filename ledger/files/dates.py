"""Dates and times, as programs and people write them. Nothing here depends on the machine's locale or time zone.

Each form has a pattern that recognises it, because a parser that guesses misreads: `dateutil.parser.parse` completes
"March" from today's date and drops "EST", and `isoparse` alone takes "2025-02" for the first of the month.

    ISO 8601          2025-02-27, 20250227T181500Z, 2025-W09-4, 2025-058, 2025-02-27T18.25+01
    As people write   27/02/2025, 2/27/25, 27 February 2025, Thursday, February 27, 2025 6:15 PM, 2025年2月27日
    Mail and RSS      Thu, 27 Feb 2025 18:15:00 EST, and Thu Feb 27 18:15:00 +0000 2025
    Archive stamps    20250227181500, which is in UTC unless --timezone gives another zone
    Unix times        of nine digits or more. Their size tells seconds from milli-, micro- and nanoseconds
    Excel             its dates, and its day numbers, such as 45715
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from dateutil.parser import isoparse

from ledger.kernel.errors import InputError
from ledger.scoring import cells

Moment = date | datetime  # a datetime is in UTC

_CACHE_SIZE = 50_000  # cells. A file repeats its days
_UTC_NAMES = ("z", "utc", "gmt")
_AS_RECORDED = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\dZ", re.ASCII)
_DAY_AND_HOUR = re.compile(r"20[0-4]\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])")

# The other patterns are for text that `_normalize` has put in lower case.
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
# What follows an offset only says it again: +0000 UTC, -0500 (EST), +01:00[Europe/Paris].
_AFTER_THE_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)? ?(?:z|(?:gmt)?[+-]\d\d:?\d\d))(?: [a-z]{3,5}| ?\([^()]*\)|\[[^][]*\])$"
)


class _BadDate(ValueError):
    """The message says what is wrong with a date, and follows the cell's text."""


class _AmbiguousDate(_BadDate):
    """The date puts the file's other dates in doubt too, or an option settles it for all of them."""


class _Parsed(NamedTuple):
    """A date or a time as it is written, before --timezone is applied."""

    moment: date | datetime  # a datetime has a zone only if the text gives one
    abbreviation: str | None = None  # of a zone, such as EST. In a mail date, `moment` has what it means in mail
    defaults_to_utc: bool = False
    is_end_of_day: bool = False  # written as 24:00, so it is no spreadsheet's way to write a date


class Dates:
    """Reads the dates of one file. One date that shows whether the day or the month comes first settles it for all."""

    def __init__(
        self, columns: Iterable[list[Any] | None], order: str | None, zone: str | None, *, are_times: bool = False
    ) -> None:
        """With `are_times`, a midnight with no zone is a time like any other, and not a spreadsheet's date."""
        self._are_times = are_times
        try:
            self._zone = _parse_zone(zone) if zone else None
        except (KeyError, ValueError, OSError):
            raise InputError(f'there is no time zone "{zone}". Try UTC, +01:00 or America/New_York.') from None
        if order not in (None, "dmy", "mdy", "ymd"):
            raise InputError("the date order is dmy, mdy or ymd.")
        self._order_was_given = order is not None
        self._cache: dict[str, Moment | None] = {}
        self._order = order
        for column in filter(None, columns):
            _refuse_days_with_hours(column)
            evident = (_evident_order(cell) for cell in column if isinstance(cell, str))
            self._order = self._order or next(filter(None, evident), None)

    def read(self, cell: Any) -> Moment | None:
        """Return the cell's date or UTC time, or None if it is empty. Raise ValueError if it is neither."""
        if type(cell) is not str:
            return self._read(cell)
        if cell not in self._cache:
            if len(self._cache) == _CACHE_SIZE:
                self._cache.clear()
            self._cache[cell] = self._read(cell)
        return self._cache[cell]

    def day(self, cell: Any) -> str | None:
        """Return the UTC day in which the cell's moment falls, as YYYY-MM-DD."""
        moment = self.read(cell)
        return moment.isoformat()[:10] if moment else None

    def utc_time(self, cell: Any) -> datetime | None:
        """Return the cell's time. A bare day is taken at its start."""
        moment = self.read(cell)
        if moment is None or isinstance(moment, datetime):
            return moment
        return datetime.combine(moment, time(), UTC)

    def instant(self, cell: Any) -> str | None:
        """Return the cell's time as events record it, to the second."""
        if type(cell) is str and _AS_RECORDED.fullmatch(cell):  # as most are in a large corpus
            with suppress(ValueError):
                datetime.fromisoformat(cell)
                return cell
        moment = self.utc_time(cell)
        return moment.isoformat()[:19] + "Z" if moment else None

    def _read(self, cell: Any) -> Moment | None:
        text = _normalize(cell)
        if text is None:
            return None
        try:
            return self._to_utc(_parse_standard(text) or _parse_informal(text, self._order, self._order_was_given))
        except _AmbiguousDate as error:
            raise cells.Ambiguous(f'"{cells.text(cell):.60}" {error}') from None
        except _BadDate as error:
            raise ValueError(f'"{cells.text(cell):.60}" {error}') from None
        except (ValueError, OverflowError):
            raise ValueError(f'"{cells.text(cell):.60}" is not a real date. Write it as YYYY-MM-DD') from None

    def _to_utc(self, parsed: _Parsed) -> Moment:
        moment = parsed.moment
        if not isinstance(moment, datetime):
            return moment
        has_zone = moment.tzinfo is not None or parsed.abbreviation is not None or parsed.defaults_to_utc
        if moment.time() == time() and not (has_zone or parsed.is_end_of_day or self._are_times):
            return moment.date()  # spreadsheets write a date as its midnight, with no zone
        return moment.replace(tzinfo=self._zone_of(parsed, moment)).astimezone(UTC)

    def _zone_of(self, parsed: _Parsed, moment: datetime) -> tzinfo:
        if parsed.abbreviation is not None:
            zone = self._expand_abbreviation(parsed.abbreviation, moment) or moment.tzinfo
            if zone is None:
                error = _AmbiguousDate if self._zone is None else _BadDate
                raise error(
                    "has a zone's abbreviation, which can mean several. "
                    "Pass a --timezone that has it, such as America/New_York for EST, or use an offset such as -05:00"
                )
            return zone
        zone = moment.tzinfo or self._zone
        if zone is None and not parsed.defaults_to_utc:
            raise _AmbiguousDate("has a time of day but no zone. Pass --timezone, such as --timezone UTC")
        return zone or UTC

    def _expand_abbreviation(self, abbreviation: str, moment: datetime) -> tzinfo | None:
        """Return what it means in --timezone. Feeds write EST all the year, so winter and summer are tried too."""
        local = moment.replace(tzinfo=self._zone)
        for season in (local, local.replace(month=1, day=15), local.replace(month=7, day=15)):
            offset = season.utcoffset()
            if offset is not None and season.tzname() == abbreviation:
                return timezone(offset)
        in_any_season = re.sub("^([ECMP])[SD]T$", r"\1T", local.tzname() or "")  # as ET is
        return self._zone if abbreviation == in_any_season else None


def has_times_of_day(column: Iterable[Any]) -> bool:
    """Return whether any cell has a time of day other than midnight."""
    clocks = (_CLOCK.search(str(cell).strip().lower()) for cell in column)
    return any(clock is not None and any(int(part or 0) for part in clock.groups()[:4]) for clock in clocks)


def _refuse_days_with_hours(column: list[Any]) -> None:
    """2025022718 is a Unix time in 2034. That is believed, unless the whole column looks like days and hours."""
    texts = (text for cell in column if cell is not None and (text := str(cell).strip()))
    first = next(texts, "")
    if _DAY_AND_HOUR.fullmatch(first) and all(map(_DAY_AND_HOUR.fullmatch, texts)):
        raise InputError(f'"{first}" could be a day and an hour, or a Unix time. Write it as YYYY-MM-DDTHH:MM.')


def _normalize(cell: Any) -> str | None:
    """Return the cell as text in lower case, without the parts that add nothing, or None if it is empty."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # or nanoseconds would be written with an exponent
    found = cells.text(cell)
    if found is None or cells.is_null(found) or found.casefold() in ("nan", "nat"):
        return None
    text = " ".join(unicodedata.normalize("NFKC", found).lower().split()).replace("\N{MINUS SIGN}", "-")
    return _AFTER_THE_OFFSET.sub(r"\1", _WEEKDAY.sub("", text))


def _parse_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d{1,2}?):?(?P<minutes>\d\d)?", name.lower()):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    return UTC if name.lower() in _UTC_NAMES else ZoneInfo(name)


# As programs write them: ISO 8601, Excel's day numbers, archive stamps, Unix times, and mail and RSS

# A calendar date, a week date or an ordinal date, down to the day. A long year, as in +002025, is cut to four digits.
_ISO_DAY = re.compile(
    r"(?:\+0*(?=\d{4}-))?(?P<day>\d{4}-\d\d-\d\d|\d{8}|\d{4}-?w\d\d-?\d|\d{4}-\d{3}|(?:19|20|21)\d{5})"
    r"(?:[t ](?P<time>\d.*))?",
    re.ASCII,
)
_FRACTION_OF_HOUR_OR_MINUTE = re.compile(r"(?P<hour>\d\d):?(?P<minute>\d\d)?[.,](?P<fraction>\d+)(?P<zone>.*)")
_LEAP_SECOND = re.compile(r"^(\d\d:?\d\d:?)60")
_EXCEL_DAYS = re.compile(r"[2-7]\d{4}([.,]\d+)?")  # from 1954 to 2119
_EXCEL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_ARCHIVE_STAMP = re.compile(r"(?:19|20|21)\d{10}(?:\d\d)?")
_UNIX_TIME = re.compile(r"(?P<whole>-?[1-9]\d{8,18})(?:\.(?P<fraction>\d+))?")
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The largest number that is read in each unit, and how many of that unit make a second. 9999 is the last year.
_UNIX_UNITS = ((10**11, 1), (253_402_300_800_000, 10**3), (10**17, 10**6), (10**19, 10**9))
_MAIL_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MAIL_CLOCK = r"\d\d:\d\d(?::\d\d)?"
_MAIL_ZONE = r"(?P<zone>[+-]\d{4}|(?![ap]m)[a-z]{1,5})"
# The standard library takes the year 69 for 1969, where our other forms have 2069.
_MAIL = re.compile(rf"\d\d? {_MAIL_MONTH} (?!69 )(?:\d\d){{1,2}} {_MAIL_CLOCK} {_MAIL_ZONE}")
_CTIME = re.compile(rf"{_MAIL_MONTH} \d\d? {_MAIL_CLOCK}(?: {_MAIL_ZONE})? \d{{4}}")


def _parse_standard(text: str) -> _Parsed | None:
    """Return None if the text is in none of these forms. Raise ValueError if there is no such day or time."""
    if match := _ISO_DAY.fullmatch(text):
        return _parse_iso(match["day"].upper(), match["time"])
    if _EXCEL_DAYS.fullmatch(text):
        return _Parsed(_EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400)))
    if _ARCHIVE_STAMP.fullmatch(text) and (stamp := _parse_archive_stamp(text)):
        return stamp
    if match := _UNIX_TIME.fullmatch(text):
        return _parse_unix_time(match)
    if match := _MAIL.fullmatch(text) or _CTIME.fullmatch(text):
        return _parse_mail_date(match)
    return None


def _parse_iso(day: str, clock: str | None) -> _Parsed | None:
    """Return None if what follows the day is no ISO time, as in "2025-02-27 6:15 pm"."""
    if "W53" in day and isoparse(day).isocalendar().week != 53:
        raise ValueError("the year has no such week")  # `isoparse` goes on into the next year
    if clock is None:
        return _Parsed(isoparse(day).date())

    # `isoparse` refuses a space before the zone, a leap second, and a fraction of an hour or a minute.
    clock = _LEAP_SECOND.sub(r"\g<1>59", re.sub(" (?=[z+-])", "", clock))
    fraction = timedelta()
    if match := _FRACTION_OF_HOUR_OR_MINUTE.fullmatch(clock):
        unit = timedelta(minutes=1) if match["minute"] else timedelta(hours=1)
        fraction = unit * float(f"0.{match['fraction'][:6]}")
        clock = f"{match['hour']}:{match['minute'] or '00'}{match['zone']}"
    is_end_of_day = clock.startswith("24")
    if is_end_of_day and fraction:
        raise ValueError("the day has no such time")
    try:
        return _Parsed(isoparse(f"{day}T{clock}") + fraction, is_end_of_day=is_end_of_day)
    except ValueError:
        return None


def _parse_archive_stamp(digits: str) -> _Parsed | None:
    """Parse YYYYMMDDhhmmss, or the same without seconds. Twelve digits that are no such time are milliseconds."""
    if len(digits) == 14:
        return _Parsed(datetime.strptime(digits, "%Y%m%d%H%M%S"), defaults_to_utc=True)  # noqa: DTZ007
    try:
        return _Parsed(datetime.strptime(digits, "%Y%m%d%H%M"))  # noqa: DTZ007
    except ValueError:
        return None


def _parse_unix_time(match: re.Match[str]) -> _Parsed:
    whole = int(match["whole"])
    per_second = next(per_second for below, per_second in _UNIX_UNITS if abs(whole) < below)
    microseconds = whole * 10**6 // per_second
    if per_second == 1 and whole > 0:
        microseconds += _microseconds(match["fraction"])
    return _Parsed(_UNIX_EPOCH + timedelta(microseconds=microseconds))


def _parse_mail_date(match: re.Match[str]) -> _Parsed:
    moment = parsedate_to_datetime(match[0])
    zone = match["zone"] or ""
    if zone in ("-0000", "gmt", "ut", "utc", "z"):
        return _Parsed(moment.replace(tzinfo=UTC))
    return _Parsed(moment, abbreviation=zone.upper() if zone.isalpha() else None)


def _microseconds(decimals: str | None) -> int:
    return int((decimals or "")[:6].ljust(6, "0"))


# As people write them. `strptime` does not serve: its month names and its AM and PM follow the host program's locale

_MONTH_NAMES = "january february march april may june july august september october november december".split()
_MONTHS = {form: number for number, name in enumerate(_MONTH_NAMES, 1) for form in (name, name[:3])} | {"sept": 9}
_CLOCK = re.compile(
    r"(?:t|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap])?(?:\.?m\.?)? ?"
    r"(z|utc|gmt|(?:utc|gmt)?[+-]\d{1,2}(?::?\d\d)?|[a-z]{2,5})?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d{1,2})\2(\d{1,2})")
_EAST_ASIAN = re.compile(r"(\d{4})[年년] ?(\d{1,2})[月월] ?(\d{1,2})[日일]")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_DAY_THEN_MONTH_NAME = re.compile(r"(\d{1,2})(?:st|nd|rd|th|\.)?[ -](?:of )?([a-z]+)\.?,?[ -](\d{4}|\d\d)")
_MONTH_NAME_THEN_DAY = re.compile(r"([a-z]+)\.?[ -](\d{1,2})(?:st|nd|rd|th)?,?[ -](\d{4})")


def _parse_informal(text: str, order: str | None, order_was_given: bool) -> _Parsed:
    """`order` is that of day, month and year in the file, if an option gave it or another date showed it."""
    match = _CLOCK.search(text)
    if match is None:
        return _Parsed(_parse_day(text, order, order_was_given))
    hour, minute, second, fraction, meridiem, zone = match.groups()
    clock = time(_hour_of_day(int(hour), meridiem), int(minute), int(second or 0), _microseconds(fraction))
    moment = datetime.combine(_parse_day(text[: match.start()], order, order_was_given), clock)
    if zone is None:
        return _Parsed(moment)
    if zone.isalpha() and zone not in _UTC_NAMES:
        return _Parsed(moment, abbreviation=zone.upper())
    return _Parsed(moment.replace(tzinfo=_parse_zone(zone)))


def _parse_day(text: str, order: str | None, order_was_given: bool) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        year, separator, month, day = match.groups()
        if separator or len(text) == len("20250301"):
            return date(int(year), int(month), int(day))
    if match := _EAST_ASIAN.fullmatch(text):
        return date(int(match[1]), int(match[2]), int(match[3]))
    if match := _YEAR_LAST.fullmatch(text):
        return _parse_numeric_day(match, order, order_was_given)
    if (match := _DAY_THEN_MONTH_NAME.fullmatch(text)) and match[2] in _MONTHS:
        return date(_full_year(match[3]), _MONTHS[match[2]], int(match[1]))
    if (match := _MONTH_NAME_THEN_DAY.fullmatch(text)) and match[1] in _MONTHS:
        return date(int(match[3]), _MONTHS[match[1]], int(match[2]))
    raise _BadDate("is not a date. Write it as YYYY-MM-DD")


def _parse_numeric_day(match: re.Match[str], order: str | None, order_was_given: bool) -> date:
    """Parse three numbers, of which the first has at most two digits."""
    first_digits, separator, second_digits, last_digits = match.groups()
    first, second = int(first_digits), int(second_digits)
    if order == "ymd" and len(last_digits) == 2:
        return date(_full_year(first_digits), second, int(last_digits))
    looks_like_short_iso = separator == "-" and len(first_digits) == len(last_digits) == 2 and second <= 12
    if looks_like_short_iso and not order_was_given:
        raise _AmbiguousDate("could have its year first or last. Pass --date-order ymd, dmy or mdy")
    if order in (None, "ymd") and first != second and max(first, second) <= 12:
        raise _AmbiguousDate("could be day first or month first. Pass --date-order dmy or --date-order mdy")
    if _evident_order(match[0]) not in (None, order):
        raise _AmbiguousDate(f"is not in the order {order}, unlike the other dates. Write all in one way")
    if order == "mdy":
        return date(_full_year(last_digits), first, second)
    return date(_full_year(last_digits), second, first)


@lru_cache(maxsize=4096)
def _evident_order(cell: str) -> str | None:
    """Return the order of day and month, if one of the two numbers is too large to be a month."""
    match = _YEAR_LAST.match(_WEEKDAY.sub("", cell.strip().lower()))
    if match is None:
        return None
    first, second = int(match[1]), int(match[3])
    if second <= 12 < first <= 31:
        return "dmy"
    if first <= 12 < second <= 31:
        return "mdy"
    return None


def _hour_of_day(hour: int, meridiem: str | None) -> int:
    """`meridiem` is "a" or "p", on a twelve-hour clock."""
    if meridiem is None or hour > 12:
        return hour
    return hour % 12 + 12 if meridiem == "p" else hour % 12


def _full_year(digits: str) -> int:
    """Two digits are 1970 to 2069."""
    number = int(digits)
    if len(digits) == 4:
        return number
    return 1900 + number if number >= 70 else 2000 + number
