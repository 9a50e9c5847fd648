"""What an auditor trusts and demands. Nothing in a ledger can add to it."""

import math
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from ledger.kernel.codes import ClaimName, Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some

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

_LISTS = (
    "require",
    "trust",
    "trust_custodian",
    "checkpoint",
    "tsa_root",
    "witness_key",
    "ask_witness",
    "allow",
    "ignore",
    "mount",
)
# The lists that take only these words, also joined by commas.
_WORDS = {"require": CLAIMS, "allow": (*LIFTS, ALLOW_WITHHELD)}
_LISTS_OF_PATHS = ("checkpoint", "tsa_root")
_PATHS = ("attestation", "agent_file")
# A settings file may be the operator's, so it can neither write a file, reach the network nor run code. It can name the
# keys to trust, which is why a verification says what came from it, and an auditor in its folder passes --no-config.
_OF_REPRODUCTION = ("mount", "concurrency", "timeout", "max_memory")
_NOT_FROM_FILES = ("remember", "ask_witness", "settings", "reproduce", *_OF_REPRODUCTION)


class Settings(NamedTuple):
    """The fields of a policy that came from a file."""

    file: Path
    names: tuple[str, ...]

    def options(self) -> list[str]:
        """The names as the command line spells them."""
        return [name.replace("_", "-") for name in self.names]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Each field is the option of `ledger verify` with the same name, apart from `settings`."""

    require: Sequence[str] = ()
    strict: bool = False
    ignore: Sequence[str] = ()
    due_by: date | str | None = None
    max_missing: float | None = None
    trust: Sequence[str] = ()  # keys that the creator may have
    trust_custodian: Sequence[str] = ()
    checkpoint: Sequence[str | Path] = ()
    remember: str | Path | None = None
    tsa_root: Sequence[str | Path] = ()
    witness_key: Sequence[str] = ()
    ask_witness: Sequence[str] = ()
    attestation: str | Path | None = None
    run: str | None = None
    split: str | None = None
    max_score: float | None = None
    min_coverage: float | None = None
    not_worse_than: str | None = None
    margin: float | None = None
    agent_file: str | Path | None = None
    allow: Sequence[str] = ()
    reproduce: bool = False
    mount: Sequence[str | Path] = ()
    concurrency: int | None = None
    timeout: float | None = None
    max_memory: float | None = None
    settings: Settings | None = field(default=None, compare=False)  # `from_pyproject` fills it in

    def __post_init__(self) -> None:
        """Refuse what is malformed, since a demand that was misread would be a demand dropped."""
        for name in _LISTS:
            object.__setattr__(self, name, _as_list(name, getattr(self, name)))
        for name in ("strict", "reproduce"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false.")
        for name in _OF_REPRODUCTION:
            if getattr(self, name) and not self.reproduce:
                raise InputError(f"--{name.replace('_', '-')} is for running agents again. Pass --reproduce too.")
        is_a_standing_setting = self.settings is not None and "ignore" in self.settings.names
        if self.ignore and not self.strict and not is_a_standing_setting:
            raise InputError("--ignore lets --strict pass a warning. Pass --strict too, or drop it.")
        for name in ("run", "split", "not_worse_than"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be a text.")
        for name in _PATHS:
            if not isinstance(getattr(self, name), str | Path | None) or getattr(self, name) == "":
                raise InputError(f"{name} must be one path.")
        _require_number("max_score", self.max_score)
        _require_number("margin", self.margin)
        _require_share("min_coverage", self.min_coverage, "0.95")
        _require_share("max_missing", self.max_missing, "0.02")
        self._require_a_whole_gate()
        if self.due_by is not None:
            object.__setattr__(self, "due_by", iso_day(self.due_by, "--due-by"))

    def _require_a_whole_gate(self) -> None:
        demands = (self.max_score, self.min_coverage, self.not_worse_than, self.agent_file)
        sets_gate = any(demand is not None for demand in demands) or any(word in LIFTS for word in self.allow)
        if sets_gate and self.run is None:
            raise InputError("a gate needs the run that it is about. Pass --run NAME.")
        if self.margin is not None and self.not_worse_than is None:
            raise InputError("a margin is for comparing two runs. Pass --not-worse-than RUN too.")
        if self.margin is not None and math.isinf(self.margin):
            raise InputError("margin must be a finite number.")
        if self.not_worse_than is not None and self.not_worse_than == self.run:
            raise InputError("a run is never worse than itself. Give --not-worse-than another run.")

    @property
    def due(self) -> str | None:
        """`due_by`, which is a day's text by now, with that type."""
        return None if self.due_by is None else str(self.due_by)

    @property
    def needs_more_than_the_trusted_base(self) -> bool:
        return bool(self.ask_witness or self.remember or self.reproduce)

    @classmethod
    def from_pyproject(cls, path: str | Path, **overrides: Any) -> "Policy":
        """The table [tool.ledger.verify], if there is one. Its paths are relative to its file."""
        settings = _settings_in(Path(path))
        names = [name for name in settings if name not in overrides or name == "require"]
        if "require" in settings and "require" in overrides:  # any other override replaces the file's setting
            overrides["require"] = _as_list("require", settings["require"]) + _as_list("require", overrides["require"])
        from_file = Settings(Path(path).absolute(), tuple(names)) if names else None
        return cls(**(settings | overrides), settings=from_file)


def _as_list(name: str, value: object) -> tuple[str | Path, ...]:
    """One text or path is taken for a list of one."""
    if isinstance(value, str | Path):
        value = [value]
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | Path) for item in value):
        raise InputError(f"{name} must be a list of texts.")
    if name not in _WORDS and name != "ignore":  # the verifier knows the codes that can be ignored
        return tuple(value)
    words = [word.strip() for item in value for word in str(item).split(",")]
    if name in _WORDS and (unknown := set(words) - set(_WORDS[name])):
        raise InputError(f"{name} does not know {some(unknown)}. Choose from {', '.join(_WORDS[name])}.")
    return tuple(words)


def _require_number(name: str, value: object) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
        raise InputError(f"{name} must be a number.")


def _require_share(name: str, value: float | None, example: str) -> None:
    _require_number(name, value)
    if value is not None and not 0 <= value <= 1:
        raise InputError(f"{name} is a share from 0 to 1, such as {example}.")


def _settings_in(path: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
        table = tools.get("ledger", {}).get("verify", {})
        settings = {name.replace("-", "_"): value for name, value in table.items()}
        misplaced = {name.replace("-", "_") for name in _names_in_other_tables(tools)}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"cannot read the settings in {path}: {error}. Mend it, or pass --no-config.") from None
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


def iso_day(value: object, option: str) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise InputError(f'{option} takes a real date as YYYY-MM-DD, not "{value}".') from None
