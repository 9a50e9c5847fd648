"""Settings for making a study: its file, its plan, its keys, its cases and their outcomes."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, field
from typing import Annotated, Literal

from pydantic import AfterValidator
from pydantic.dataclasses import dataclass

from ledger.kernel.errors import InputError
from ledger.settings.files import ANY_FILE, OUTCOME_FILE, Reading
from ledger.settings.model import (
    Amount,
    Argument,
    CaseId,
    Day,
    Group,
    Input,
    Many,
    Number,
    Option,
    PositiveCount,
    Scorers,
    Settings,
    Spec,
    SplitOrRounds,
    StrPath,
)


def _parse_numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise ValueError("give a whole number, or several as in 28,14,7") from None


def _require_words(reason: str) -> str:
    if not reason.strip():
        raise ValueError("is empty. Pass --reason TEXT, to say why")
    return reason


Reason = Annotated[str, AfterValidator(_require_words), Option("TEXT", "Why. It is recorded.")]
SkipSealed = Annotated[bool, Option(None, "Leave cases that are already sealed alone.", group=Group.OTHER)]


@dataclass(frozen=True)
class ApplySettings(Settings):
    file: Annotated[StrPath, Argument("[FILE]")] = "study.toml"
    _: KW_ONLY
    reveal: Annotated[bool, Option(None, "Also reveal the held-out splits, and give the verdict. It is for good.")] = (
        False
    )
    dry_run: Annotated[bool, Option(None, "List what would be done, with its cost. Write and send nothing.")] = False
    only: Annotated[Many[str], Option("PATTERN", "Only these runs, as in 'small-*'.")] = ()
    max_cost: Annotated[Amount | None, Option("USD", "Stop once the whole command has spent that much.")] = None
    close_runs: Annotated[bool, Option(None, "Close a run whose remaining cases fail, leaving those unanswered.")] = (
        False
    )
    db: StrPath | None = None
    key: StrPath | None = None
    progress: Callable[[str, int, int], None] | None = None


@dataclass(frozen=True)
class InitSettings(Settings):
    path: StrPath = "ledger.db"
    _: KW_ONLY
    metric: Annotated[Literal["brier", "log"], Option(None, "For binary and categorical cases.")] = "brier"
    missing: Annotated[Literal["uniform", "worst"], Option(None, "How a missing answer counts.")] = "uniform"
    average_over: Annotated[
        str | None, Option("TAG", "Weigh alike each value of this tag, or each horizon, cutoff or group.")
    ] = None
    custodian: Annotated[
        str | None, Option("PUBLIC_KEY", "The key that alone seals and reveals. Default: yours.", group=Group.OTHER)
    ] = None
    custom_metric: Annotated[
        Spec | None, Option("FILE.py:FUNCTION", "The metric for custom cases.", group=Group.OTHER)
    ] = None
    worst: Annotated[Number | None, Option("X", "The custom metric's worst score.", group=Group.OTHER)] = None
    key: StrPath | None = None
    progress: Callable[[str, int, int], None] | None = None

    def __post_init__(self) -> None:
        if len(self.given("custom_metric", "worst")) == 1:
            raise InputError("a custom metric needs its worst score. Pass both --custom-metric and --worst.")


@dataclass(frozen=True)
class GrantSettings(Settings):
    public_key: Annotated[str, Argument("PUBLIC_KEY")]
    _: KW_ONLY
    label: Annotated[str | None, Option("TEXT", "Whose key it is.")] = None


@dataclass(frozen=True)
class DeclareSettings(Settings):
    cases: Annotated[Input, Argument("FILE")]
    _: KW_ONLY
    split: Annotated[
        str | None,
        Option("NAME", "train, train-*, dev and dev-* have those roles; others are held out. Default: test."),
    ] = None
    split_at: Annotated[
        Day | None, Option("DATE", "Split by time into train, dev-straddle and test.", group=Group.CASES)
    ] = None
    show: Annotated[Many[str], Option("COLUMN", "Put this column in the brief's context.")] = ()
    tag: Annotated[Many[str], Option("COLUMN", "Keep this column for grouping, hidden from agents.")] = ()
    lead_days: Annotated[
        Many[PositiveCount],
        Option(
            "N[,N...]",
            "Put each cutoff N days before `resolves`. Several give a case each, with the id ID@CUTOFF.",
            parse=_parse_numbers,
            repeats=False,
        ),
    ] = ()
    delay: Annotated[
        str | None,
        Option(
            "14d",
            "An outcome is known only this long after `resolves`, so a cutoff may lie between.",
            group=Group.CASES,
        ),
    ] = None
    due_by: Annotated[
        Day | None, Option("DATE", "Leave out, and count, the cases whose `resolves` is later.", group=Group.CASES)
    ] = None
    skip_overlap: Annotated[
        bool,
        Option(None, "Leave out, and count, the cases whose group is in a split of another role.", group=Group.CASES),
    ] = False
    dry_run: Annotated[bool, Option(None, "Check the file and write nothing.")] = False
    skip_sealed: SkipSealed = False
    reading: Annotated[Reading, ANY_FILE] = field(default_factory=Reading)

    def __post_init__(self) -> None:
        if len(set(self.lead_days)) < len(self.lead_days):
            raise InputError("--lead-days has a number twice. Give each once.")
        if self.delay is not None and not re.fullmatch("[1-9][0-9]{0,4}[dw]", self.delay):
            raise InputError("--delay takes whole days or weeks, as in 14d or 2w. For no delay, drop it.")
        if self.split and self.split_at:
            raise InputError("--split-at chooses the splits itself. Drop --split.")


@dataclass(frozen=True)
class VoidSettings(Settings):
    cases: Annotated[Many[CaseId], Argument("CASE...")] = ()
    _: KW_ONLY
    reason: Reason
    given_away: Annotated[
        bool,
        Option(None, "Void the cases of --split that another's reveal gave away, unless they have a blind answer."),
    ] = False
    split: Annotated[str | None, Option("NAME", "For --given-away. Default: the only held-out split.")] = None

    def __post_init__(self) -> None:
        if len(self.given("cases", "given_away")) != 1:
            raise InputError("name the cases to void, or pass --given-away, but not both.")
        if self.split is not None and not self.given_away:
            raise InputError(
                "--split is for --given-away. Named cases are voided in whichever split they are. Drop it."
            )


@dataclass(frozen=True)
class SealSettings(Settings):
    outcomes: Annotated[Input, Argument("FILE")]
    _: KW_ONLY
    skip_sealed: SkipSealed = False
    reading: Annotated[Reading, OUTCOME_FILE] = field(default_factory=Reading)


@dataclass(frozen=True)
class RevealSettings(Settings):
    outcomes: Annotated[Input | None, Argument("[FILE]")] = None
    _: KW_ONLY
    split: SplitOrRounds = None
    close_runs: Annotated[bool, Option(None, "First close the blind runs that are in the way.")] = False
    force: Annotated[
        bool, Option(None, "Reveal a held-out split that has no run, or lacks a registered one.", group=Group.OTHER)
    ] = False
    restored: Annotated[
        str | None,
        Option("REASON", "Reveal on a backup that lacks an earlier reveal. This is reported.", group=Group.OTHER),
    ] = None
    score: Annotated[bool, Option(None, "Also record the scores, without verifying a second time.")] = False
    scorers: Scorers = ()
    reading: Annotated[Reading, OUTCOME_FILE] = field(default_factory=Reading)

    def __post_init__(self) -> None:
        if self.scorers and not self.score:
            raise InputError("--scorer is for scoring. Pass --score too.")
        if self.outcomes is None and (flags := self.reading.given()):
            raise InputError(f"{flags[0]} is for reading a file of outcomes. Give one, or drop it.")


@dataclass(frozen=True)
class CorrectSettings(Settings):
    outcomes: Annotated[Input, Argument("FILE")]
    _: KW_ONLY
    reason: Reason
    reading: Annotated[Reading, OUTCOME_FILE] = field(default_factory=Reading)


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Settings):
    scorers: Scorers = ()
