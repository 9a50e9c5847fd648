"""Settings for looking at a ledger: its scores, its rows, its events and its cases."""

import os
from dataclasses import KW_ONLY
from typing import Annotated, Literal, TextIO

from pydantic import PlainValidator
from pydantic.dataclasses import dataclass

from ledger.kernel.fields import KindName
from ledger.kernel.state import DEFAULT_SET
from ledger.settings.model import (
    Argument,
    CaseId,
    Force,
    Group,
    Many,
    Option,
    Scorers,
    Settings,
    Spec,
    StrPath,
    Subset,
    subset_option,
)


def _require_a_path_or_file(output: object) -> object:
    if not isinstance(output, str | os.PathLike) and not hasattr(output, "write"):
        raise ValueError("must be a path or an open file")
    return output


Averaging = Annotated[str | None, Option("TAG|none", "Instead of the plan's averaging.", group=Group.OTHER)]
PooledSplits = Annotated[
    Many[str], Option("NAME", "Only this split, or those that match, as in 'week-*'. Several are pooled.")
]


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    at: Annotated[int | None, Option("SEQ", "As of this event.", group=Group.OTHER)] = None
    metric: Annotated[
        Many[str],
        Option(
            "M",
            "brier, log, accuracy, auc, ece or decomposition; for ordered options, rps too; "
            "for numeric cases, scaled-wis, wis, coverage or ece. "
            "Default: the plan's.",
        ),
    ] = ()
    average_over: Averaging = None
    by: Annotated[
        str | None, Option("TAG", "One row for each value of this tag, or each horizon, cutoff or group.")
    ] = None
    split: PooledSplits = ()
    where: Annotated[Subset | None, subset_option("Only the cases with this tag. Default: all.")] = None
    per_case: Annotated[bool, Option(None, "Also give each case's score.", group=Group.OTHER)] = False
    scorers: Annotated[
        Many[Spec],
        Option(
            "FILE.py:FUNCTION",
            "Run this pinned metric or reward function, or try any other on the custom cases, as exploratory.",
            flags=["--scorer"],
            group=Group.OTHER,
        ),
    ] = ()


@dataclass(frozen=True)
class CompareSettings(Settings):
    runs: Annotated[Many[str], Argument("[RUNS]...")] = ()
    _: KW_ONLY
    split: PooledSplits = ()
    shared: Annotated[
        bool,
        Option(None, "Pool only the splits on which all the runs have a score, and name the rest.", group=Group.CASES),
    ] = False
    where: Annotated[Subset | None, subset_option("Only the cases with this value of a tag. Default: all.")] = None
    factor: Annotated[
        str | None, Option("NAME", "The effect of this factor of a matrix, between runs that are otherwise alike.")
    ] = None
    kind: Annotated[KindName | None, Option(None, "Where the cases are of several kinds.", group=Group.CASES)] = None
    metric: Annotated[str | None, Option("M", "brier, log, rps, scaled-wis or wis. Default: the plan's.")] = None
    average_over: Averaging = None
    baseline: Annotated[
        str | None, Option("RUN", "For skill. Default: a base-rate run, else uniform answers.", group=Group.OTHER)
    ] = None
    different_evidence: Annotated[
        bool, Option(None, "The difference in saved evidence is the experiment.", group=Group.OTHER)
    ] = False
    scorers: Scorers = ()


@dataclass(frozen=True)
class RowsSettings(Settings):
    what: Annotated[str, Argument("WHAT")]
    _: KW_ONLY
    split: Annotated[str | None, Option("NAME", "Only this split, or those that match a pattern.")] = None
    evidence: Annotated[str, Option("SET", "The evidence in briefs.", group=Group.OTHER)] = DEFAULT_SET
    scorers: Scorers = ()


@dataclass(frozen=True)
class ExportSettings(RowsSettings):
    output: Annotated[StrPath | TextIO, PlainValidator(_require_a_path_or_file)]
    _: KW_ONLY
    format: Annotated[
        Literal["csv", "jsonl"] | None, Option(None, "Default: csv, or JSON Lines for --json, .jsonl and .json.")
    ] = None
    run: Annotated[str | None, Option("NAME", "The run whose agent to write.", group=Group.OTHER)] = None
    force: Force = False


@dataclass(frozen=True)
class SqlSettings(Settings):
    query: Annotated[str, Argument("QUERY")]
    _: KW_ONLY
    scorers: Scorers = ()


@dataclass(frozen=True, kw_only=True)
class LogSettings(Settings):
    case: Annotated[CaseId | None, Option("CASE", "Only this case's events.")] = None
    run: Annotated[str | None, Option("NAME", "Only this run's events.")] = None
    type: Annotated[str | None, Option("TYPE", "Only events of this type.")] = None
    start: Annotated[int, Option("SEQ", "From this event; -20 gives the last twenty.")] = 0
    texts: bool = False


@dataclass(frozen=True)
class ShowSettings(Settings):
    case: Annotated[CaseId, Argument("CASE")]
    _: KW_ONLY
    run: Annotated[
        str | None, Option("NAME", "Print that run's attempts, conversations and searches for the case.")
    ] = None


@dataclass(frozen=True)
class BriefSettings(Settings):
    case: Annotated[CaseId, Argument("CASE")]
    _: KW_ONLY
    evidence: Annotated[str, Option("SET", "The evidence set to show.")] = DEFAULT_SET


@dataclass(frozen=True)
class BlobSettings(Settings):
    name: Annotated[str, Argument("HASH")]
    _: KW_ONLY
    unpack: Annotated[bool, Option(None, "Print a long transcript with every request and reply whole.")] = False
