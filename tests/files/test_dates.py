"""Times as programs write them."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.files.dates import Dates
from studies import Study, case, cli, write

SAME = [
    "20250227T181500Z",
    "20250227T1815Z",
    "2025-02-27T19:15+01",
    "20250227T131500-0500",
    "2025-02-27T13:15:00\N{MINUS SIGN}05:00",
    "2025-02-27T18:15:00,123456789Z",
    "2025-02-27T18.25Z",
    "2025-W09-4T18:15Z",
    "2025W094T1815Z",
    "2025-058T18:15Z",
    "2025058T181500Z",
    "+002025-02-27T18:15:00Z",
    "2025-02-27T24:00+05:45",
    "2025-02-27T19:15:00+01:00[Europe/Paris]",
    "2025-02-27 18:15:00 +0000 UTC",
    "20250227181500",
    20250227181500,
    "1740680100",
    1740680100.5,
    1740680100_000,
    "1740680100000.0",
    1740680100_000_000,
    1740680100_000_000_000,
    1740680100e9,
    "Thu, 27 Feb 2025 18:15:00 GMT",
    "Thu, 27 Feb 2025 18:15:00 -0000",
    "27 Feb 25 18:15 UT",
    "Thu, 27 Feb 2025 13:15:00 EST",
    "Thu, 27 Feb 2025 10:15:00 -0800 (PST)",
    "Thu Feb 27 18:15:00 +0000 2025",
    "Thu Feb 27 2025 13:15:00 GMT-0500 (Eastern Standard Time)",
]


def instant(cell, zone=None):
    return Dates([], None, zone).instant(cell)


def test_one_moment_in_every_form():
    assert {cell: found for cell in SAME if (found := instant(cell)) != "2025-02-27T18:15:00Z"} == {}


@pytest.mark.parametrize(
    ("cell", "zone", "expected"),
    [
        ("2016-12-31T23:59:60Z", None, "2016-12-31T23:59:59Z"),
        ("2025-02-27T18:15.5Z", None, "2025-02-27T18:15:30Z"),
        ("2025-02-27T18", "+01:00", "2025-02-27T17:00:00Z"),
        ("202502271815", "UTC", "2025-02-27T18:15:00Z"),
        ("20250227181500", "Asia/Tokyo", "2025-02-27T09:15:00Z"),
        ("Thu Feb  6 18:15:00 2025", "UTC", "2025-02-06T18:15:00Z"),
        ("Thu, 27 Feb 2025 18:15:00 EST", "America/New_York", "2025-02-27T23:15:00Z"),
        ("Thu, 27 Feb 2025 18:15:00 CST", "Asia/Shanghai", "2025-02-27T10:15:00Z"),
        ("2025-07-01 12:00 EST", "America/New_York", "2025-07-01T17:00:00Z"),
        ("2025-11-02 01:30 EST", "America/New_York", "2025-11-02T06:30:00Z"),
        ("27 February 2025 6:15 PM IST", "Asia/Kolkata", "2025-02-27T12:45:00Z"),
        ("27 Feb 2025 06:15 PM", "UTC", "2025-02-27T18:15:00Z"),
        ("2025-07-01 12:00 ET", "America/New_York", "2025-07-01T16:00:00Z"),
        ("2025年2月27日 18:15", "Asia/Tokyo", "2025-02-27T09:15:00Z"),
        ("27 Feb 69 18:15 GMT", None, "2069-02-27T18:15:00Z"),
        (2082758400000, None, "2036-01-01T00:00:00Z"),
        (253402300799999, None, "9999-12-31T23:59:59Z"),
        (-631152000000, None, "1950-01-01T00:00:00Z"),
    ],
)
def test_a_time_with_its_zone(cell, zone, expected):
    assert instant(cell, zone) == expected


@pytest.mark.slow
@given(st.datetimes(datetime(1980, 1, 1), datetime(2500, 1, 1)), st.sampled_from([1, 1000]))  # noqa: DTZ001
def test_unix_times_of_any_year(moment, unit):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    assert Dates([], None, None).read(int(moment.timestamp()) * unit) == moment


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("2025-02", "not a date"),
        ("2025-W09", "not a date"),
        ("2025-W53-1", "not a real date"),
        ("2025-02-27 -0500", "not a date"),
        ("March", "not a date"),
        ("2025-366", "not a real date"),
        ("20251327181500", "not a real date"),
        ("2025-02-27T24:30Z", "not a real date"),
        ("2025-02-27T24:00", "--timezone"),
        ("20250227T181500", "--timezone"),
        ("Thu, 27 Feb 2025 18:15:00 IST", "--timezone"),
        ("2025-02-27 18:15 EST", "--timezone"),
        ("1.74068E+12", "not a date"),
    ],
)
def test_what_is_no_one_moment_is_refused(cell, message):
    with pytest.raises(ValueError, match=message):
        instant(cell)


def test_a_column_of_days_and_hours_is_not_taken_for_unix_times(study):
    rows = [case("E", resolves=2025022718), case("F", resolves="2025022800")]
    with study.refuses("bad-input", "a day and an hour, or a Unix time"):
        study.declare(rows)
    study.declare([rows[0], case("F", resolves=2082758400)])
    assert study.show("E")["resolves"] == "2034-03-03"


def test_the_zone_of_a_feed_decides_what_is_shown():
    study = Study.init()
    study.declare([case("A")])
    write("c.csv", 'id,text,indexed_at\nin,happen,"1 Mar 2025 18:59 EST"\nout,happen,"1 Mar 2025 19:00 EST"\n')
    cli("fetch", "--source", "corpus:c.csv", "--timezone", "America/New_York")
    assert [document.id for document in study.brief("A").evidence] == ["in"]
