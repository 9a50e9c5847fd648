"""Settings for what is handed to others: `anchor`, `attest` and `publish`."""

from dataclasses import KW_ONLY
from typing import Annotated

from pydantic.dataclasses import dataclass

from ledger.kernel.errors import InputError
from ledger.settings.model import (
    OUTPUT,
    Argument,
    Group,
    Many,
    Option,
    Scorers,
    Settings,
    StrPath,
    Subset,
    subset_option,
)
from ledger.verdict.policy import Allowed, DueBy, Ignored, MaxMissing


@dataclass(frozen=True, kw_only=True)
class AnchorSettings(Settings):
    tsa: Annotated[str | None, Option("URL", "An RFC 3161 time-stamping authority.")] = None
    witness: Annotated[str | None, Option("URL", "A C2SP witness that knows this ledger.")] = None
    witness_key: Annotated[Many[str], Option("VKEY", "The witness's key, to check its cosignature.")] = ()

    def __post_init__(self) -> None:
        if len(self.given("tsa", "witness")) != 1:
            raise InputError("pass either --tsa URL or --witness URL.")
        if self.witness_key and self.witness is None:
            raise InputError("--witness-key checks a witness's cosignature, and a time stamp has none. Drop it.")


@dataclass(frozen=True)
class AttestSettings(Settings):
    run: Annotated[str | None, Argument("[RUN]")] = None
    output: Annotated[StrPath, OUTPUT] = "score.json"
    _: KW_ONLY
    split: Annotated[Many[str], Option("NAME", "Several are pooled. Default: as registered, or all held-out.")] = ()
    against: Annotated[
        str | None, Option("RUN", "Also attest the paired difference from this run. Default: as registered.")
    ] = None
    where: Annotated[Subset | None, subset_option("Only these cases, or `all`. Default: as registered.")] = None
    allow: Allowed = ()
    ignore: Ignored = ()
    due_by: DueBy = None
    max_missing: MaxMissing = None
    scorers: Scorers = ()
    force: Annotated[
        bool,
        Option(
            None, "Attest a run whose command or config holds a secret, and replace any plain file.", group=Group.OTHER
        ),
    ] = False


@dataclass(frozen=True)
class PublishSettings(Settings):
    output: Annotated[StrPath, OUTPUT]
    _: KW_ONLY
    keep_entries: Annotated[bool, Option(None, "Make the code of a contest's entries public too.")] = False
    force: Annotated[
        bool, Option(None, "Publish though an event holds a secret or a long quotation, and replace any plain file.")
    ] = False
