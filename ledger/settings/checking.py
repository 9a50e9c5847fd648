"""Settings for checking a ledger: `verify`, `audit`, `report` and `reproduce`.

What an auditor trusts and demands is a `Policy`, which is in the trusted code.
"""

from dataclasses import KW_ONLY, field
from typing import Annotated

from pydantic.dataclasses import dataclass

from ledger.settings.model import (
    OUTPUT,
    Argument,
    CaseId,
    Force,
    MaxMemory,
    Nested,
    Option,
    PositiveCount,
    Scorers,
    Settings,
    StrPath,
)
from ledger.verdict.policy import (
    VERDICT_OPTIONS,
    Policy,
    ReproductionConcurrency,
    ReproductionInstall,
    ReproductionMounts,
    ReproductionTimeout,
)

DEFAULT_REPORT = "report.html"


@dataclass(frozen=True)
class VerifySettings(Settings):
    policy: Annotated[Policy, Nested(Policy)] = field(default_factory=Policy)
    _: KW_ONLY
    scorers: Scorers = ()


@dataclass(frozen=True)
class AuditSettings(Settings):
    policy: Annotated[Policy, Nested(Policy, only=VERDICT_OPTIONS)] = field(default_factory=Policy)
    _: KW_ONLY
    run: Annotated[str | None, Option("NAME", "Only this run, case by case.")] = None
    case: Annotated[CaseId | None, Option("CASE", "Only this case.")] = None
    per_case: bool = True
    scorers: Scorers = ()


@dataclass(frozen=True)
class ReportSettings(Settings):
    output: Annotated[StrPath, OUTPUT] = DEFAULT_REPORT
    policy: Annotated[Policy, Nested(Policy, only=VERDICT_OPTIONS)] = field(default_factory=Policy)
    _: KW_ONLY
    scorers: Scorers = ()
    force: Force = False


@dataclass(frozen=True)
class ReproduceSettings(Settings):
    run: Annotated[str, Argument("RUN")]
    _: KW_ONLY
    split: Annotated[str | None, Option("NAME", "Default: all its held-out splits.")] = None
    sample: Annotated[PositiveCount | None, Option("N", "Only N of its predictions, drawn at random here.")] = None
    install: ReproductionInstall = False
    mount: ReproductionMounts = ()
    concurrency: ReproductionConcurrency = None
    timeout: ReproductionTimeout = None
    max_memory: MaxMemory = None
