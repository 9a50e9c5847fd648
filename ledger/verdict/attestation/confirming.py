"""Holding a statement against a ledger, in this order:

1. The ledger has the statement's origin, and its first `size` events have the statement's root.
2. The statement is worked out again from those events alone. Every field must agree, and none may be added or lacking.
3. Its scores are worked out once more from all the events. If they differ now, it is stale.

Nobody signs a statement, so it proves nothing of who made the ledger, or when: it anchors nothing.
"""

import json
from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple, TypedDict

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, InputError, RuleBroken, Unverified
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.replay import Progress, Replay, replay
from ledger.kernel.text import count, listed
from ledger.verdict.attestation.shape import Cited, OtherRun, Statement, SuppliedStatement
from ledger.verdict.attestation.statement import Attested, attested_runs, other_runs, scores_of, statement_of
from ledger.views.sentence import sentence_of

_MOST_FIELDS = 50  # that are named
_TOLERANCE = 1e-10  # relative, for the last digits that another machine's logarithm may change
# SciPy's releases differ by up to 4e-9 in a quantile of t, so the ends of an interval get this share of its width.
_TOLERANCE_OF_AN_INTERVAL = 1e-8
_ABSENT = object()


class Confirmation(TypedDict):
    confirmed: bool
    size: int
    stale: bool
    sentence: str | None  # of a statement that is confirmed
    later_runs: list[OtherRun]  # those that started after it was made


class Confirmed(NamedTuple):
    confirmation: Confirmation
    findings: list[Finding]


class _FieldDifference(NamedTuple):
    field: str
    stated: Any
    found: Any


def not_confirmed(supplied: SuppliedStatement, *problems: str) -> Confirmed:
    findings = [Finding(Code.ATTESTATION_MISMATCH, problem) for problem in problems]
    size = supplied.cited.size
    return Confirmed({"confirmed": False, "size": size, "stale": False, "sentence": None, "later_runs": []}, findings)


def confirm(replayed: Replay, supplied: SuppliedStatement, progress: Progress | None) -> Confirmed:
    """For a ledger with no error."""
    cited = supplied.cited
    if problem := _why_another_ledger(replayed.head, cited):
        return not_confirmed(supplied, problem)
    head = replayed.head_at(cited.size)
    if cited.root != head.root.hex():
        problem = (
            f"subject[0].digest.sha256 is not the root of the first {cited.size} events. "
            "Either they were rewritten, or that field or predicate.size was changed."
        )
        return not_confirmed(supplied, problem)

    try:
        statement = _as_of(head, replayed, cited, progress)
    except (InputError, RuleBroken, Unverified) as error:
        fields = "predicate.run and predicate.splits"
        if cited.against is not None:
            fields += ", with predicate.against.run,"
        return not_confirmed(supplied, f"{fields} name a score that cannot be recomputed: {error.message}")
    if differences := list(_differences("", supplied.stated, statement)):
        problems = [
            f"{each.field} is {_shown(each.stated)} in the attestation, but {_shown(each.found)} by the ledger."
            for each in differences[:_MOST_FIELDS]
        ]
        return not_confirmed(supplied, *problems)

    attested = attested_runs(replayed.state, cited.run, cited.splits, cited.against)
    stale = list(_staleness(replayed, cited, attested, statement))
    confirmation: Confirmation = {
        "confirmed": True,
        "size": cited.size,
        "stale": len(stale) > 0,
        "sentence": sentence_of(statement),
        "later_runs": other_runs(replayed.state, attested, since=cited.size),
    }
    return Confirmed(confirmation, stale)


def _why_another_ledger(head: Checkpoint, cited: Cited) -> str | None:
    if cited.origin != head.origin:
        return f"subject[0].name is {_shown(cited.origin)} in the attestation, so it is for another ledger."
    if not 0 < cited.size <= head.size:
        return f"predicate.size is {cited.size} in the attestation, but this file has {count(head.size, 'event')}."
    return None


def _as_of(head: Checkpoint, replayed: Replay, cited: Cited, progress: Progress | None) -> Statement:
    state = replayed.state
    if cited.size < replayed.head.size:
        earlier = replay(replayed.store, state.scorers, progress, until=cited.size - 1).sound()
        if not earlier.extends(head):
            raise Unverified(Code.DAMAGED_FILE, "the events changed while they were being read.")
        state = earlier.state
    return statement_of(state, head, attested_runs(state, cited.run, cited.splits, cited.against))


def _staleness(replayed: Replay, cited: Cited, attested: Attested, statement: Statement) -> Iterator[Finding]:
    """A later run or split changes no result, and so makes nothing stale."""
    if cited.size == replayed.head.size:
        return
    differences = list(_differences("scores", statement["predicate"]["scores"], scores_of(replayed.state, attested)))
    if not differences:
        return
    cases = [case for split in attested.run.splits for case in split.cases]
    later = {
        "reveal": [case for case in cases if case.revealed_at is not None and case.revealed_at >= cited.size],
        "correction": [case for case in cases if len(case.outcomes) > 1 and case.outcomes[-1].seq >= cited.size],
        "void": [case for case in cases if case.voided_at is not None and case.voided_at >= cited.size],
    }
    events = ", ".join(count(len(of_cases), noun) for noun, of_cases in later.items() if of_cases) or "a seal"
    changes = (f"{each.field} from {_rounded(each.stated)} to {_rounded(each.found)}" for each in differences)
    message = f"since the attestation, {events} changed {listed(changes, _MOST_FIELDS)}."
    ids = list(dict.fromkeys(case.id for of_cases in later.values() for case in of_cases))
    yield Finding(Code.ATTESTATION_STALE, message, cited.size, cases=ids)


def _differences(field: str, stated: Any, found: Any) -> Iterator[_FieldDifference]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for name in found | stated:
            inner = f"{field}.{name:.80}".removeprefix(".")
            yield from _differences(inner, stated.get(name, _ABSENT), found.get(name, _ABSENT))
    elif isinstance(stated, list) and isinstance(found, list):
        if field.endswith(".ci") and _is_the_same_interval(stated, found):
            return
        for at in range(max(len(stated), len(found))):
            one, other = (items[at] if at < len(items) else _ABSENT for items in (stated, found))
            yield from _differences(f"{field}[{at}]", one, other)
    elif not _is_the_same_value(stated, found):
        yield _FieldDifference(field, stated, found)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)  # to Python, True is an int too


def _is_the_same_value(stated: Any, found: Any) -> bool:
    if not _is_number(stated) or not _is_number(found):
        return type(stated) is type(found) and stated == found
    if isinstance(found, int):
        return bool(stated == found)
    return isclose(stated, found, rel_tol=_TOLERANCE)


def _is_the_same_interval(stated: list[Any], found: list[Any]) -> bool:
    if len(stated) != 2 or len(found) != 2 or not all(map(_is_number, stated + found)):
        return False
    low, high = found
    allowed = _TOLERANCE_OF_AN_INTERVAL * (high - low)
    return all(abs(one - other) <= allowed for one, other in zip(stated, found, strict=True))


def _shown(value: Any) -> str:
    return "absent" if value is _ABSENT else f"{json.dumps(value, ensure_ascii=False):.200}"


def _rounded(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else _shown(value)
