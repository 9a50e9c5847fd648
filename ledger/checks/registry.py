"""Declaring checks, and running them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib import import_module
from math import inf
from pkgutil import iter_modules
from typing import NamedTuple

import ledger.checks
from ledger.checks.selection import Selection
from ledger.kernel.codes import CODES, CheckCode, Code, Severity
from ledger.kernel.errors import Finding, FindingDict
from ledger.kernel.state import Case
from ledger.kernel.text import cases_with


class CheckScope(IntEnum):
    """Where a check's findings are shown. `verify`, `audit` and the report show both scopes."""

    SCORE = 1  # a caveat: it bears on how a score is read, so every command that shows a score shows it too
    RECORD = 2  # about the study's record. `compare` lists such warnings apart from its caveats


class Observation(NamedTuple):
    """What a check yields. The registry adds the code, which makes it a `Finding`."""

    message: str
    seq: int | None = None  # the first event concerned
    cases: Sequence[str] = ()
    run: str | None = None  # the findings of checks that share an `order` are listed run by run

    @classmethod
    def of(cls, finding: Finding) -> "Observation":
        return cls(finding.message, finding.seq, finding.cases)


CheckFunction = Callable[[Selection], Iterable[Observation]]


@dataclass(frozen=True)
class Check:
    code: Code | CheckCode
    function: CheckFunction
    scope: CheckScope
    order: float
    clause: str | None

    @property
    def is_note(self) -> bool:
        return self.code.severity == "note"

    @property
    def rank(self) -> tuple[bool, CheckScope, float]:
        """Its place in a list of findings."""
        return (self.is_note, self.scope, self.order)


_CHECKS: dict[str, Check] = {}


def check(
    code: str | Code,
    *,
    severity: Severity,
    scope: CheckScope = CheckScope.SCORE,
    order: float = inf,
    is_a_leak: bool = False,
    clause: str | None = None,
) -> Callable[[CheckFunction], Check]:
    """Register a function as a check. The first paragraph of its docstring is the code's meaning in the manual.

    code       A member of `Code` if the verdict finds the same fact by itself, and the check shows it with every score.
    severity   An error fails verification, a warning fails it under `--strict`, and a note never does.
    order      Its place among the checks of the same severity and scope. By default it comes last.
    is_a_leak  Whether this warning shows that outcomes reached a run. It then fails the verdict on that run.
    clause     How the report's summary says it, and an attestation's sentence. "{cases}" becomes, say, "3 cases".
    """

    def register(function: CheckFunction) -> Check:
        if code in _CHECKS or (code in CODES and not isinstance(code, Code)):
            raise ValueError(f'the code "{code}" is already taken')
        typed = code if isinstance(code, Code) else CheckCode(code, severity, is_a_leak)
        _CHECKS[code] = Check(typed, function, scope, order, clause)
        return _CHECKS[code]

    return register


@cache
def _import_every_module() -> None:
    for module in iter_modules(ledger.checks.__path__, prefix="ledger.checks."):
        import_module(module.name)


def all_checks() -> list[Check]:
    """Return every check, in the order in which findings are listed."""
    _import_every_module()
    # Ties go by module and then by place in the module, so that the order of imports does not matter.
    return sorted(_CHECKS.values(), key=lambda each: (each.rank, each.function.__module__))


def run_checks(selection: Selection, checks: Iterable[Check]) -> list[Finding]:
    position_of_run = {name: position for position, name in enumerate(selection.run_names)}
    found = []
    for each in checks:
        for seen in each.function(selection):
            first_case = seen.cases[0] if seen.cases else None
            finding = Finding(each.code, seen.message, seen.seq, first_case, cases=seen.cases)
            position = 0 if seen.run is None else position_of_run[seen.run]
            found.append(((each.rank, position), finding))
    found.sort(key=lambda pair: pair[0])
    return [finding for _, finding in found]


def caveats(selection: Selection) -> list[FindingDict]:
    """Return the warnings and notes to show with these scores, as a command returns them."""
    checks = [each for each in all_checks() if each.scope is CheckScope.SCORE]
    return [finding.to_short_dict() for finding in run_checks(selection, checks)]


def record_warnings(selection: Selection) -> list[FindingDict]:
    """Return the other warnings that `verify` would give on these runs and splits."""
    checks = [each for each in all_checks() if each.scope is CheckScope.RECORD and not each.is_note]
    return [finding.to_short_dict() for finding in run_checks(selection, checks)]


def about(places: Sequence[tuple[Case, int | None]], problem: str, run: str | None = None) -> Iterator[Observation]:
    """Yield one observation for all these cases, if there are any. Each case comes with the event to point at."""
    if not places:
        return
    ids = list(dict.fromkeys(case.id for case, _ in places))
    _, first_seq = places[0]
    yield Observation(cases_with(ids, problem), first_seq, ids, run)
