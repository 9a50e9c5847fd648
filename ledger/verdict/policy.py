"""What an auditor trusts and demands. Nothing in a ledger can add to it."""

import tomllib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field, fields
from math import isnan
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, SkipValidation, StrictBool, ValidationInfo, field_validator
from pydantic.dataclasses import dataclass

from ledger.kernel.codes import ClaimName, Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.settings.model import (
    PUBLIC,
    Day,
    Many,
    MaxMemory,
    Number,
    Option,
    PositiveCount,
    Seconds,
    Settings,
    StrPath,
    as_tuple,
)

CLAIMS = tuple(claim.value for claim in ClaimName)
# The words for `allow`. Each lifts one rule of `gate.py`.
LIFTS = (
    "unblinded",
    "stale",
    "any-split",
    "late-voids",
    "unresolved",
    "corrections",
    "not-primary",
    "thin-strata",
    "additions",
    Code.DIFFERENT_EVIDENCE.value,  # as `compare` calls it
    "narrow-interval",
)
ALLOW_WITHHELD = "withheld"  # one more word for `allow`, which needs no gate: a published copy passes without its texts

TRUST_OPTIONS = (
    "trust",
    "trust_custodian",
    "checkpoint",
    "tsa_root",
    "witness_key",
    "ask_witness",
    "due_by",
    "max_missing",
)
"""The options that `audit` and `report` take too."""

_LISTS_OF_PATHS = ("checkpoint", "tsa_root")
_PATHS = ("attestation", "agent_file")
_OF_REPRODUCTION = ("mount", "concurrency", "timeout", "max_memory")
# A settings file may be the operator's, so it can neither write a file, reach the network nor run code. It can name the
# keys to trust, which is why a verification says what came from it, and an auditor in its folder passes --no-config.
_NOT_FROM_FILES = ("remember", "ask_witness", "settings", "reproduce", *_OF_REPRODUCTION)


def _split_at_commas(items: Sequence[str]) -> tuple[str, ...]:
    return tuple(word.strip() for item in items for word in item.split(","))


def _one_of(known: Collection[str]) -> AfterValidator:
    def require_known(words: Sequence[str]) -> Sequence[str]:
        if unknown := set(words) - set(known):
            raise ValueError(f"does not know {some(unknown)}. Choose from {', '.join(known)}")
        return words

    return AfterValidator(require_known)


def _require_a_share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("is a share from 0 to 1, and not a percentage")
    return value


def _refuse_nan(value: float) -> float:
    if isnan(value):
        raise ValueError("must be a number")
    return value


Words = Annotated[Many[str], AfterValidator(_split_at_commas)]
Share = Annotated[Number, AfterValidator(_require_a_share)]
Bound = Annotated[float, Field(strict=True), AfterValidator(_refuse_nan)]  # it may be infinite
WitnessKeys = Annotated[Many[str], Option("VKEY", "Trust this witness.")]
ReproductionMounts = Annotated[Many[StrPath], Option("PATH", "Your own copy of the run's mount of that name.")]
ReproductionConcurrency = Annotated[
    PositiveCount | None, Option("N", "Cases to run at once. Default: one a core, up to 4.")
]
ReproductionTimeout = Annotated[Seconds | None, Option("SECONDS", "For each case in the sandbox. Default: 600.")]


class FileSettings(NamedTuple):
    """The fields of a policy that came from a file."""

    file: Path
    names: tuple[str, ...]

    def options(self) -> list[str]:
        """Return the names as the file spells them."""
        return [name.replace("_", "-") for name in self.names]


@dataclass(frozen=True, kw_only=True)
class Policy(Settings):
    """Each field is the option of `ledger verify` with the same name, apart from `settings`.

    What is malformed is refused, since a demand that was misread would be a demand dropped.
    """

    __pydantic_config__ = PUBLIC

    require: Annotated[Words, _one_of(CLAIMS), Option("CLAIM", "Fail unless this claim is proved.")] = ()
    strict: Annotated[StrictBool, Option(None, "Fail on warnings.")] = False
    ignore: Annotated[Words, Option("CODE", "Let --strict pass this warning. It is still listed.")] = ()

    trust: Annotated[Many[str], Option("PUBLIC_KEY", "The creator must be one of these.")] = ()
    trust_custodian: Annotated[Many[str], Option("PUBLIC_KEY", "The custodian must be one of these.")] = ()
    checkpoint: Annotated[Many[StrPath], Option("FILE", "The ledger must extend this checkpoint.")] = ()
    tsa_root: Annotated[Many[StrPath], Option("FILE", "Trust time stamps that chain to this certificate.")] = ()
    witness_key: WitnessKeys = ()
    ask_witness: Annotated[Many[str], Option("URL", "The ledger must extend this witness's latest checkpoint.")] = ()
    due_by: Annotated[Day | None, Option("DATE", "Cases scheduled after this day are pending, not incomplete.")] = None
    max_missing: Annotated[Share | None, Option("F", "For `complete`, the share of a split that may be missing.")] = (
        None
    )
    remember: Annotated[
        StrPath | None, Option("FILE", "Demand the checkpoint kept in FILE, then keep the new one.")
    ] = None
    attestation: Annotated[
        StrPath | None, Option("FILE", "Recompute this statement of `ledger attest`, and fail if it differs.")
    ] = None

    run: Annotated[str | None, Option("NAME", "Gate on this run, and judge the claims on it alone.")] = None
    split: Annotated[str | None, Option("NAME", "Judge the claims and any gate on this split alone.")] = None
    max_score: Annotated[Bound | None, Option("X", "The worst score that passes the gate.")] = None
    min_coverage: Annotated[Share | None, Option("F", "The least share of cases answered.")] = None
    not_worse_than: Annotated[
        str | None, Option("RUN", "The gated run must be shown to be no worse than this one.")
    ] = None
    margin: Annotated[
        Number | None, Option("X", "The highest that their paired 95% interval may reach. Default: 0.")
    ] = None
    agent_file: Annotated[
        StrPath | None, Option("PATH", "The gated run must have pinned this source file, prompt or bundle.")
    ] = None
    allow: Annotated[
        Words,
        _one_of((*LIFTS, ALLOW_WITHHELD)),
        Option("WHAT", f"Lift a rule of the gate: {', '.join(LIFTS)}. Or {ALLOW_WITHHELD}, to check a published copy."),
    ] = ()

    reproduce: Annotated[
        StrictBool, Option(None, "Run the agents again from the record, and fail unless every prediction matches.")
    ] = False
    mount: ReproductionMounts = ()
    concurrency: ReproductionConcurrency = None
    timeout: ReproductionTimeout = None
    max_memory: MaxMemory = None

    settings: SkipValidation[FileSettings | None] = field(default=None, compare=False)  # `from_pyproject` fills it in

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_none_for_a_list(cls, value: object, info: ValidationInfo) -> object:
        """As in `trust=os.environ.get("KEY")`, which must not come to demand nothing."""
        if value is None and cls.__dataclass_fields__[str(info.field_name)].default == ():
            raise ValueError("must be a string or a list of strings, not None")
        return value

    def __post_init__(self) -> None:
        if not self.reproduce and (flags := self.given(*_OF_REPRODUCTION)):
            raise InputError(f"{flags[0]} is for running agents again. Pass --reproduce too.")
        is_a_standing_setting = self.settings is not None and "ignore" in self.settings.names
        if self.ignore and not self.strict and not is_a_standing_setting:
            raise InputError("--ignore lets --strict pass a warning. Pass --strict too, or drop it.")
        self._require_a_whole_gate()

    def _require_a_whole_gate(self) -> None:
        demands = (self.max_score, self.min_coverage, self.not_worse_than, self.agent_file)
        sets_gate = any(demand is not None for demand in demands) or any(word in LIFTS for word in self.allow)
        if sets_gate and self.run is None:
            raise InputError("a gate needs the run that it is about. Pass --run NAME.")
        if self.margin is not None and self.not_worse_than is None:
            raise InputError("a margin is for comparing two runs. Pass --not-worse-than RUN too.")
        if self.not_worse_than is not None and self.not_worse_than == self.run:
            raise InputError("a run is never worse than itself. Give --not-worse-than another run.")

    @property
    def due(self) -> str | None:
        """`due_by` as YYYY-MM-DD."""
        return None if self.due_by is None else str(self.due_by)

    @property
    def needs_more_than_the_trusted_code(self) -> bool:
        return bool(self.ask_witness or self.remember or self.reproduce)

    @classmethod
    def from_pyproject(cls, path: str | Path, **overrides: Any) -> "Policy":
        """Read the table [tool.ledger.verify], if there is one. Its paths are relative to its file."""
        settings = _settings_in(Path(path))
        names = [name for name in settings if name not in overrides or name == "require"]
        if "require" in settings and "require" in overrides:  # any other override replaces the file's setting
            overrides["require"] = as_tuple(settings["require"]) + as_tuple(overrides["require"])
        from_file = FileSettings(Path(path).absolute(), tuple(names)) if names else None
        return cls(**(settings | overrides), settings=from_file)


def _settings_in(path: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
        table = tools.get("ledger", {}).get("verify", {})
        settings = {name.replace("-", "_"): value for name, value in table.items()}
        misplaced = {name.replace("-", "_") for name in _names_in_other_tables(tools)}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"cannot read the settings in {path}: {error}. Fix it, or pass --no-config.") from None
    known = {each.name for each in fields(Policy)} - set(_NOT_FROM_FILES)
    if misplaced & known or "verify" in misplaced:  # or its gate would be off, and nothing would say so
        raise InputError(f"{path} has settings for `ledger verify` in another table. Name it [tool.ledger.verify].")
    if unknown := settings.keys() - known:
        allowed = ", ".join(sorted(known)).replace("_", "-")
        raise InputError(f"[tool.ledger.verify] in {path} cannot set {some(unknown)}. It takes {allowed}.")
    for name in settings.keys() & _LISTS_OF_PATHS:
        files = settings[name] if isinstance(settings[name], list) else [settings[name]]
        settings[name] = [path.parent / str(file) for file in files]
    for name in settings.keys() & _PATHS:
        if isinstance(settings[name], str):  # a policy refuses all else
            settings[name] = path.parent / settings[name]
    return settings


def _names_in_other_tables(tools: dict[str, Any]) -> Iterator[str]:
    """Those that were perhaps meant for [tool.ledger.verify], as in [tool.ledger] or [tool.ledger.verfy]."""
    for tool in ("ledger", "eval-ledger", "eval_ledger"):
        for name, value in tools.get(tool, {}).items():
            if (tool, name) == ("ledger", "verify"):
                continue
            yield name
            if isinstance(value, dict):
                yield from value
