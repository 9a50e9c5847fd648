"""How to read a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from ledger.kernel.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Each field is the command-line option with the same name; docs/files.md explains them."""

    map: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    where_not: Mapping[str, str | Sequence[str]] | Sequence[tuple[str, str]] = ()
    rows: str | None = None
    skip_invalid: bool = False
    skip_unknown: bool = False
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    timezone: str | None = None
    percent: bool = False
    odds: bool = False
    rescale: bool = False
    encoding: str | None = None
    sheet: str | None = None
    aggregate: Literal["median", "mean", "last"] | None = None
    score_unresolved: bool = False

    def __post_init__(self) -> None:
        if any(isinstance(given, str) and given for given in (self.where, self.where_not)):
            raise InputError('where and where_not take a dict, such as {"status": "open"}.')
        texts = {f'set["{name}"]': template for name, template in self.set.items()}
        texts |= {"rows": self.rows or "", "timezone": self.timezone or ""}
        for name, given in texts.items():
            if not isinstance(given, str):
                raise InputError(f"{name} takes a text, as on the command line, and not {given!r:.60}.")

    def flags(self) -> list[str]:
        """The options that are set, as the command line spells them."""
        return [f"--{each.name.replace('_', '-')}" for each in fields(self) if getattr(self, each.name)]
