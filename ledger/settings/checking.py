"""Settings for checking a ledger and handing it on: `verify`, `audit`, `report`, `reproduce`, `anchor`, `attest` and
`publish`. What an auditor trusts and demands is a `Policy`, which is trusted code."""

from dataclasses import KW_ONLY, field
from typing import Annotated

from pydantic.dataclasses import dataclass

from ledger.kernel.errors import InputError
from ledger.settings.model import (
    OUTPUT,
    Argument,
    CaseId,
    Force,
    Many,
    MaxMemory,
    Nested,
    Option,
    PositiveCount,
    Scorers,
    Settings,
    StrPath,
)
from ledger.verdict.policy import (
    TRUST_OPTIONS,
    Policy,
    ReproductionConcurrency,
    ReproductionMounts,
    ReproductionTimeout,
    WitnessKeys,
)

DEFAULT_REPORT = "report.html"


@dataclass(frozen=True)
class VerifySettings(Settings):
    policy: Annotated[Policy, Nested(Policy)] = field(default_factory=Policy)
    _: KW_ONLY
    scorers: Scorers = ()


@dataclass(frozen=True)
class AuditSettings(Settings):
    policy: Annotated[Policy, Nested(Policy, only=TRUST_OPTIONS)] = field(default_factory=Policy)
    _: KW_ONLY
    run: Annotated[str | None, Option("NAME", "Only this run, case by case.")] = None
    case: Annotated[CaseId | None, Option("CASE", "Only this case.")] = None
    per_case: bool = True
    scorers: Scorers = ()


@dataclass(frozen=True)
class ReportSettings(Settings):
    output: Annotated[StrPath, OUTPUT] = DEFAULT_REPORT
    policy: Annotated[Policy, Nested(Policy, only=TRUST_OPTIONS)] = field(default_factory=Policy)
    _: KW_ONLY
    scorers: Scorers = ()
    force: Force = False


@dataclass(frozen=True)
class ReproduceSettings(Settings):
    run: Annotated[str, Argument("RUN")]
    _: KW_ONLY
    split: Annotated[str | None, Option("NAME", "Default: all its held-out splits.")] = None
    sample: Annotated[PositiveCount | None, Option("N", "Only N of its predictions, drawn at random here.")] = None
    mount: ReproductionMounts = ()
    concurrency: ReproductionConcurrency = None
    timeout: ReproductionTimeout = None
    max_memory: MaxMemory = None


@dataclass(frozen=True, kw_only=True)
class AnchorSettings(Settings):
    tsa: Annotated[str | None, Option("URL", "An RFC 3161 time-stamping authority.")] = None
    witness: Annotated[str | None, Option("URL", "A C2SP witness that knows this ledger.")] = None
    witness_key: WitnessKeys = ()

    def __post_init__(self) -> None:
        if len(self.given("tsa", "witness")) != 1:
            raise InputError("pass either --tsa URL or --witness URL.")
        if self.witness_key and self.witness is None:
            raise InputError("--witness-key checks a witness's cosignature, and a time stamp has none. Drop it.")


@dataclass(frozen=True)
class AttestSettings(Settings):
    run: Annotated[str, Argument("RUN")]
    output: Annotated[StrPath, OUTPUT]
    _: KW_ONLY
    split: Annotated[Many[str], Option("NAME", "Several are pooled. Default: all its held-out splits.")] = ()
    against: Annotated[str | None, Option("RUN", "Also attest the paired difference from this run.")] = None
    scorers: Scorers = ()
    force: Annotated[
        bool, Option(None, "Attest a run whose command or config holds a secret, and replace any plain file.")
    ] = False


@dataclass(frozen=True)
class PublishSettings(Settings):
    output: Annotated[StrPath, OUTPUT]
    _: KW_ONLY
    force: Annotated[
        bool, Option(None, "Publish though an event holds a secret or a long quotation, and replace any plain file.")
    ] = False
