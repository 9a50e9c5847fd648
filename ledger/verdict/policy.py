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
    Group,
    Many,
    MaxMemory,
    Number,
    Option,
    PositiveCount,
    Seconds,
    Settings,
    StrPath,
    Subset,
    as_tuple,
    subset_option,
)

CLAIMS = tuple(claim.value for claim in ClaimName)
# The words for `allow`. These waive a reason for which the verdict fails, and the gate's rule about the same thing.
WAIVERS = ("unblinded", Code.NOT_PRIMARY.value, "any-split", "late-voids", "unresolved", "corrections")
# These lift rules that only the gate has.
_GATE_LIFTS = ("stale", "thin-strata", "additions", Code.DIFFERENT_EVIDENCE.value, "narrow-interval")
LIFTS = (*WAIVERS, *_GATE_LIFTS)
ALLOW_WITHHELD = "withheld"  # one more word for `allow`: a published copy passes without its texts
MAX_MISSING = 0.1  # by default, for the verdict. An honest ForecastBench round leaves 7 or 8% of its due cases open

_TRUST = ("trust", "trust_custodian", "trust_referee", "checkpoint", "tsa_root", "witness_key")
WAIVER_OPTIONS = ("allow", "ignore", "due_by", "max_missing")
VERDICT_OPTIONS = (*_TRUST, "ask_witness", *WAIVER_OPTIONS, "integrity_only")
"""The options that `audit` and `report` take too."""

_LISTS_OF_PATHS = ("checkpoint", "tsa_root")
_PATHS = ("attestation", "agent_file", "against_file")
_GATE_DEMANDS = ("max_score", "min_coverage", "not_worse_than", "agent_file")
_OF_REPRODUCTION = ("install", "mount", "concurrency", "timeout", "max_memory")
# No settings file can write a file, reach the network or run code.
_NOT_FROM_FILES = ("remember", "ask_witness", "settings", "reproduce", *_OF_REPRODUCTION)
# A file that the auditor did not name may be the operator's, so it can set only these, which make nothing pass.
_DEMANDS = ("require", "strict", "run", *_GATE_DEMANDS, "against_file")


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
Allowed = Annotated[
    Words,
    _one_of((*LIFTS, ALLOW_WITHHELD)),
    Option(
        "WHAT",
        f"Waive a reason to fail: {', '.join(WAIVERS)}. Or a rule of the gate: {', '.join(_GATE_LIFTS)}. "
        f"Or {ALLOW_WITHHELD}, to accept a published copy.",
        group=Group.WAIVERS,
    ),
]
Ignored = Annotated[
    Words, Option("CODE", "Waive this reason to fail, or this warning. It is still listed.", group=Group.WAIVERS)
]
DueBy = Annotated[
    Day | None,
    Option(
        "DATE",
        "Cases scheduled after this day are pending. The verdict's default: the last reveal.",
        group=Group.WAIVERS,
    ),
]
MaxMissing = Annotated[
    Share | None,
    Option(
        "F", f"The share of due cases that may be missing. The verdict's default: {MAX_MISSING}.", group=Group.WAIVERS
    ),
]
ReproductionInstall = Annotated[
    StrictBool,
    Option(
        None, "Install the run's Python packages, from wheels, where only the sandbox uses them.", group=Group.SANDBOX
    ),
]
ReproductionMounts = Annotated[
    Many[StrPath], Option("PATH", "Your own copy of the run's mount of that name.", group=Group.SANDBOX)
]
ReproductionConcurrency = Annotated[
    PositiveCount | None, Option("N", "Cases to run at once. Default: one a core, up to 4.", group=Group.LIMITS)
]
ReproductionTimeout = Annotated[
    Seconds | None, Option("SECONDS", "For each case in the sandbox. Default: 600.", group=Group.LIMITS)
]


class FileSettings(NamedTuple):
    """The fields of a policy that came from a file."""

    file: Path
    names: tuple[str, ...]
    is_named: bool  # whether the auditor named the file. If not, it was found in their folder or above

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
    ignore: Ignored = ()
    integrity_only: Annotated[StrictBool, Option(None, "Check the record, and judge no score.", group=Group.OTHER)] = (
        False
    )

    trust: Annotated[Many[str], Option("PUBLIC_KEY", "The creator must be one of these.", group=Group.TRUST)] = ()
    trust_custodian: Annotated[
        Many[str], Option("PUBLIC_KEY", "The custodian must be one of these.", group=Group.TRUST)
    ] = ()
    trust_referee: Annotated[
        Many[str], Option("PUBLIC_KEY", "Trust this key to have run a contest's entries.", group=Group.TRUST)
    ] = ()
    checkpoint: Annotated[
        Many[StrPath], Option("FILE", "The ledger must extend this checkpoint.", group=Group.TRUST)
    ] = ()
    tsa_root: Annotated[
        Many[StrPath], Option("FILE", "Trust time stamps that chain to this certificate.", group=Group.TRUST)
    ] = ()
    witness_key: Annotated[Many[str], Option("VKEY", "Trust this witness.", group=Group.TRUST)] = ()
    ask_witness: Annotated[
        Many[str], Option("URL", "The ledger must extend this witness's latest checkpoint.", group=Group.TRUST)
    ] = ()
    due_by: DueBy = None
    max_missing: MaxMissing = None
    remember: Annotated[
        StrPath | None, Option("FILE", "Demand the checkpoint kept in FILE, then keep the new one.", group=Group.OTHER)
    ] = None
    attestation: Annotated[
        StrPath | None, Option("FILE", "Judge the score that this statement of `ledger attest` cites.")
    ] = None

    run: Annotated[str | None, Option("NAME", "Judge this run, and gate on it. Default: the primary run.")] = None
    split: Annotated[str | None, Option("NAME", "Judge this split alone.")] = None
    where: Annotated[
        Subset | None,
        subset_option(
            "Judge these cases alone, or `all`. Default: as registered, but all for a gate.", group=Group.OTHER
        ),
    ] = None
    max_score: Annotated[Bound | None, Option("X", "The worst score that passes the gate.", group=Group.GATE)] = None
    min_coverage: Annotated[Share | None, Option("F", "The least share of cases answered.", group=Group.GATE)] = None
    not_worse_than: Annotated[
        str | None, Option("RUN", "The gated run must be shown to be no worse than this one.", group=Group.GATE)
    ] = None
    margin: Annotated[Number | None, Option("X", "By how much it may be worse. Default: 0.", group=Group.GATE)] = None
    agent_file: Annotated[
        StrPath | None,
        Option("PATH", "The gated run must have pinned this source file, prompt or bundle.", group=Group.GATE),
    ] = None
    against_file: Annotated[
        StrPath | None, Option("PATH", "Likewise, for the run of --not-worse-than.", group=Group.GATE)
    ] = None
    allow: Allowed = ()

    reproduce: Annotated[
        StrictBool,
        Option(
            None, "Run the agents again from the record, and fail unless every prediction matches.", group=Group.SANDBOX
        ),
    ] = False
    install: ReproductionInstall = False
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
        if self.integrity_only and self.run is not None:
            raise InputError("--integrity-only judges no score, and --run names one to judge. Drop one of them.")
        if self.where is not None and self.run is None and (self.integrity_only or self.attestation is not None):
            raise InputError("--where has no effect with --integrity-only, or on the score of an attestation. Drop it.")
        self._require_a_whole_gate()

    def _require_a_whole_gate(self) -> None:
        if self.run is None and (self.has_gate_demands or any(word in _GATE_LIFTS for word in self.allow)):
            raise InputError("a gate needs the run that it is about. Pass --run NAME.")
        if self.against_file is not None and self.not_worse_than is None:
            raise InputError("--against-file is for comparing two runs. Pass --not-worse-than RUN too.")
        if self.margin is not None and self.not_worse_than is None:
            raise InputError("a margin is for comparing two runs. Pass --not-worse-than RUN too.")
        if self.not_worse_than is not None and self.not_worse_than == self.run:
            raise InputError("a run is never worse than itself. Give --not-worse-than another run.")

    @property
    def due(self) -> str | None:
        """`due_by` as YYYY-MM-DD."""
        return None if self.due_by is None else str(self.due_by)

    @property
    def has_gate_demands(self) -> bool:
        return any(getattr(self, name) is not None for name in _GATE_DEMANDS)

    @property
    def chosen_rival(self) -> str | None:
        """The old run, if the auditor chose it. The gated run was then not picked over that one."""
        return None if self._was_found("not_worse_than") else self.not_worse_than

    def refuse_a_found_run_other_than(self, subject: str | None) -> None:
        """A file that the auditor did not name must not turn the verdict away from a run that would fail."""
        if self.settings is not None and self._was_found("run") and subject not in (None, self.run):
            raise _not_a_demand(self.settings.file, f'"run" to "{self.run}", though the verdict is about "{subject}"')

    def _was_found(self, name: str) -> bool:
        """Return whether this field came from a file that the auditor did not name."""
        return self.settings is not None and not self.settings.is_named and name in self.settings.names

    @property
    def needs_more_than_the_trusted_code(self) -> bool:
        return bool(self.ask_witness or self.remember or self.reproduce)

    @classmethod
    def from_pyproject(cls, path: str | Path, **overrides: Any) -> "Policy":
        """Read the table [tool.ledger.verify], if there is one. Its paths are relative to its file."""
        return cls._from_file(Path(path), overrides, is_named=True)

    @classmethod
    def from_nearest_pyproject(cls, folder: Path, **overrides: Any) -> "Policy":
        """Like `from_pyproject`, for the file in this folder or the nearest above. That one can only add demands."""
        for each in (folder, *folder.parents):
            if (path := each / "pyproject.toml").is_file():
                return cls._from_file(path, overrides, is_named=False)
        return cls(**overrides)

    @classmethod
    def _from_file(cls, path: Path, overrides: dict[str, Any], *, is_named: bool) -> "Policy":
        settings = settings_in(path)
        used = {name: value for name, value in settings.items() if name not in overrides or name == "require"}
        if not is_named:
            _require_only_demands(path, used)
        if "require" in settings and "require" in overrides:  # any other override replaces the file's setting
            overrides["require"] = as_tuple(settings["require"]) + as_tuple(overrides["require"])
        from_file = FileSettings(path.absolute(), tuple(used), is_named) if used else None
        return cls(**(settings | overrides), settings=from_file)


def _require_only_demands(path: Path, settings: dict[str, Any]) -> None:
    others = [name for name, value in settings.items() if name not in _DEMANDS and value not in (False, [])]
    if "margin" in others and "not_worse_than" in settings:  # it relaxes only the file's own demand
        others.remove("margin")
    if others:
        names = some(name.replace("_", "-") for name in others)
        raise _not_a_demand(path, f"{names}, which can grant trust or relax a check")


def _not_a_demand(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} sets {what}. A file that you did not name can only add demands. "
        "If it is your own, name it with --config FILE. Otherwise pass --no-config."
    )


def settings_in(path: Path) -> dict[str, Any]:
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
