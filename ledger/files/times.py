"""Times in the forms that programs write: ISO 8601, mail and RSS, archive stamps, Unix times and Excel's days."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_ISO_LONG_YEAR = r"\+0*(?=\d{4}-)"  # as in +002025-02-27
_ISO_DAY = r"(?P<day>\d{4}(?:-\d\d-\d\d|\d{4}|-?w\d\d-?\d))"
_ISO_ORDINAL = r"(?P<ordinal>(?:\d{4}-|(?:19|20|21)\d\d)\d{3})"  # as in 2025-058
_ISO_TIME = r"[t ](?P<clock>\d\d(?::?\d\d){0,2})(?P<fraction>[.,]\d+)? ?(?P<zone>z|[+-]\d\d(?::?\d\d)?)?"
_ISO = re.compile(f"(?:{_ISO_LONG_YEAR})?(?:{_ISO_DAY}|{_ISO_ORDINAL})(?:{_ISO_TIME})?", re.ASCII)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MAIL_CLOCK = r"\d\d:\d\d(?::\d\d)?"
_MAIL_ZONE = r"(?P<zone>[+-]\d{4}|(?![ap]m)[a-z]{1,5})"
# The standard library takes the year 69 for 1969, where our other forms have 2069.
_MAIL = re.compile(rf"\d\d? {_MONTH} (?!69 )(?:\d\d){{1,2}} {_MAIL_CLOCK} {_MAIL_ZONE}")
_CTIME = re.compile(rf"{_MONTH} \d\d? {_MAIL_CLOCK}(?: {_MAIL_ZONE})? \d{{4}}")
_STAMP = re.compile(r"(?:19|20|21)\d{10}(?:\d\d)?")
_UNIX = re.compile(r"(?P<whole>-?[1-9]\d{8,18})(?:\.(?P<fraction>\d+))?")
# The largest number that is read in each unit, and how many of that unit make a second. 9999 is the last year.
_UNIX_UNITS = ((10**11, 1), (253_402_300_800_000, 10**3), (10**17, 10**6), (10**19, 10**9))
_EXCEL_DAYS = re.compile(r"[2-7]\d{4}([.,]\d+)?")  # from 1954 to 2119
_EXCEL_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Written(NamedTuple):
    """A date or a time as its text has it."""

    day: date
    clock: timedelta | None = None  # since the day began
    zone: tzinfo | None = None
    abbreviation: str | None = None  # of a zone, such as EST. `zone` is then what it means in mail, if this is mail
    is_utc_by_custom: bool = False


def standard_form(text: str) -> Written | None:
    """None for any other text. The text is in lower case. ValueError if there is no such day or time."""
    if match := _ISO.fullmatch(text):
        return _iso(match)
    if _EXCEL_DAYS.fullmatch(text):
        return _parted(_EXCEL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86400)))
    if _STAMP.fullmatch(text) and (stamp := _stamp(text)):
        return stamp
    if match := _UNIX.fullmatch(text):
        return _unix(match)
    if match := _MAIL.fullmatch(text) or _CTIME.fullmatch(text):
        return _mail(match)
    return None


def _parted(moment: datetime) -> Written:
    return Written(moment.date(), since_midnight(moment.time()), moment.tzinfo)


def since_midnight(clock: time) -> timedelta:
    return timedelta(hours=clock.hour, minutes=clock.minute, seconds=clock.second, microseconds=clock.microsecond)


def _iso(match: re.Match[str]) -> Written:
    """The standard library knows no ordinal dates, 24:00, leap seconds or fractions of an hour or a minute."""
    if match["day"]:
        day = date.fromisoformat(match["day"].upper())
    else:
        year, number = int(match["ordinal"][:4]), int(match["ordinal"][-3:])
        day = date(year, 1, 1) + timedelta(number - 1)
        if day.year != year:
            raise ValueError("the year has no such day")
    if match["clock"] is None:
        return Written(day)

    digits = match["clock"].replace(":", "")
    zone = time.fromisoformat(f"00{match['zone'] or ''}".upper()).tzinfo
    unit = {2: timedelta(hours=1), 4: timedelta(minutes=1), 6: timedelta(seconds=1)}[len(digits)]
    fraction = unit * float(f"0.{(match['fraction'] or '')[1:7]}")
    if digits.ljust(6, "0") == "240000" and not fraction:
        return Written(day, timedelta(days=1), zone)
    if digits[4:] == "60":
        digits = f"{digits[:4]}59"
    return Written(day, since_midnight(time.fromisoformat(digits)) + fraction, zone)


def _stamp(digits: str) -> Written | None:
    """YYYYMMDDhhmmss, or without its seconds. Twelve digits that are no such time are milliseconds."""
    try:
        written = _parted(datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}"))
    except ValueError:
        if len(digits) == 12:
            return None
        raise
    return written._replace(is_utc_by_custom=len(digits) == 14)


def _unix(match: re.Match[str]) -> Written:
    whole = int(match["whole"])
    per_second = next(per_second for below, per_second in _UNIX_UNITS if abs(whole) < below)
    microseconds = whole * 10**6 // per_second
    if per_second == 1 and whole > 0:
        microseconds += int((match["fraction"] or "")[:6].ljust(6, "0"))
    return _parted(_EPOCH + timedelta(microseconds=microseconds))


def _mail(match: re.Match[str]) -> Written:
    written = _parted(parsedate_to_datetime(match[0]))
    zone = match["zone"] or ""
    if zone in ("-0000", "gmt", "ut", "utc", "z"):
        return written._replace(zone=UTC)
    return written._replace(abbreviation=zone.upper() if zone.isalpha() else None)
