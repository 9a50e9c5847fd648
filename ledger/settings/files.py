"""How to read a user's file. docs/data.md explains the options."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from pydantic.dataclasses import dataclass

from ledger.settings.model import PUBLIC, Group, Nested, Option, Settings, parse_pairs


def _parse_fields(words: Sequence[str]) -> dict[str, str]:
    pairs = parse_pairs(words)
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return dict(pairs)


def _require_no_string(filters: object) -> object:
    if isinstance(filters, str):
        raise ValueError('takes a dict, such as {"status": "open"}')
    return filters


def _require_a_string(value: object) -> object:
    if not isinstance(value, str):
        raise ValueError(f'takes a string for each field, not {value!r:.60}. To ignore a field, map it to ""')
    return value


Fields = Mapping[str, Annotated[str, BeforeValidator(_require_a_string)]]
# A column can stand in several pairs.
Filters = Annotated[Mapping[str, Any] | Sequence[tuple[str, Any]], BeforeValidator(_require_no_string)]


@dataclass(frozen=True, kw_only=True)
class Reading(Settings):
    """How to read a file. Each field is the command-line option with the same name."""

    __pydantic_config__ = PUBLIC

    map: Annotated[
        Fields,
        Option(
            "FIELD=COLUMN",
            "Take a field from this column or dotted path; FIELD= ignores it.",
            parse=_parse_fields,
            group=Group.FILES,
        ),
    ] = field(default_factory=dict)
    set: Annotated[
        Fields,
        Option(
            "FIELD=TEXT",
            'Make a field from a constant or a template: "{a} at {b}".',
            parse=_parse_fields,
            group=Group.FILES,
        ),
    ] = field(default_factory=dict)
    where: Annotated[
        Filters,
        Option(
            "COLUMN=VALUE",
            "Keep only the rows that match. Several values of a column mean any.",
            parse=parse_pairs,
            group=Group.FILES,
        ),
    ] = ()
    where_not: Annotated[
        Filters, Option("COLUMN=VALUE", "Leave out the rows that match.", parse=parse_pairs, group=Group.FILES)
    ] = ()
    rows: Annotated[
        str | None, Option("PATH", "The list that holds the rows, such as markets or data.markets.", group=Group.FILES)
    ] = None
    skip_invalid: Annotated[bool, Option(None, "Skip, and list, rows that cannot be used.", group=Group.FILES)] = False
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(None, "How to read 03/04/2026.", group=Group.FILES)
    ] = None
    decimal_mark: Annotated[
        Literal["point", "comma"] | None, Option(None, "How to read 1,234 and 1.234.", group=Group.FILES)
    ] = None
    timezone: Annotated[str | None, Option("ZONE", "The zone of times that have none.", group=Group.FILES)] = None
    encoding: Annotated[str | None, Option("NAME", "The encoding, if it is not detected.", group=Group.FILES)] = None
    sheet: Annotated[str | None, Option("NAME", "The sheet of a workbook.", group=Group.FILES)] = None

    skip_unknown: Annotated[bool, Option(None, "Skip, and count, rows about other cases.")] = False
    score_unresolved: Annotated[
        bool, Option(None, "ForecastBench: take an open market's price as its outcome.", group=Group.OTHER)
    ] = False
    percent: Annotated[bool, Option(None, "Read bare probabilities as percentages.", group=Group.FORECASTS)] = False
    odds: Annotated[
        bool,
        Option(
            None,
            "Read probabilities as decimal odds, and take out the margin where there are several options.",
            group=Group.FORECASTS,
        ),
    ] = False
    rescale: Annotated[
        bool,
        Option(
            None, "Scale the probabilities of a case's options to sum to 1, whatever their sum.", group=Group.FORECASTS
        ),
    ] = False
    aggregate: Annotated[
        Literal["median", "mean", "last"] | None,
        Option(None, "Of the forecasts made by the cutoff, combine each forecaster's last, or take the last."),
    ] = None

    def as_recorded(self) -> str | None:
        """Return the options that are set, as JSON, or None if none is.

        A lookup is recorded with this, and is reused only if it is equal. So it is the same for the same options,
        whether they come from the command line, a study file or Python.
        """
        options = {name: value for name, value in vars(self).items() if value}
        for name in options.keys() & {"where", "where_not"}:
            options[name] = sorted([column, str(value)] for column, value in filter_pairs(options[name]))
        for name in options.keys() & {"map", "set"}:
            options[name] = dict(sorted(options[name].items()))
        return json.dumps(options, default=str) if options else None


def filter_pairs(given: Filters) -> list[tuple[str, Any]]:
    """Return a column and a value for each value that is given. A list stands for all its values."""
    pairs = []
    for column, values in given.items() if isinstance(given, Mapping) else given:
        is_a_list = isinstance(values, Iterable) and not isinstance(values, str)
        pairs += [(column, value) for value in (values if is_a_list else [values])]
    return pairs


_FOR_OUTCOMES = ("score_unresolved",)
_FOR_PREDICTIONS = ("percent", "odds", "rescale", "aggregate")
ANY_FILE = Nested(Reading, without=("skip_unknown", *_FOR_OUTCOMES, *_FOR_PREDICTIONS))
OUTCOME_FILE = Nested(Reading, without=_FOR_PREDICTIONS)
PREDICTION_FILE = Nested(Reading, without=_FOR_OUTCOMES)
