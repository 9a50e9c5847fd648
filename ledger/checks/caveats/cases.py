"""Caveats about cases: those that a score does not count, and who added them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ledger.checks.caveats.shown import ScoreSelection
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.identity import actor_of
from ledger.kernel.state import Case, Split, State
from ledger.kernel.text import count, some

Places = Sequence[tuple[Case, int | None]]  # each case concerned, with the event to point at


def about(code: Code, places: Places, what: str) -> Iterator[Finding]:
    """One finding for all the cases concerned, if there are any."""
    if not places:
        return
    ids = list(dict.fromkeys(case.id for case, _ in places))
    message = f"{count(len(ids), 'case')} with {what}: {some(ids[:3])}"
    if len(ids) > 3:
        message += ", …"
    _, first_seq = places[0]
    yield Finding(code, message, first_seq, ids[0], cases=ids)


def _in_splits(cases: Iterable[Case]) -> str:
    return f"in {some(dict.fromkeys(case.split.name for case in cases), 3)}"


def voids(state: State, splits: Sequence[Split]) -> Iterator[Finding]:
    voided = [case for split in splits for case in split.cases if case.voided_at is not None]
    late = [case for case in voided if case.void_timing == "late"]
    what = f"a void after the split's first run or the case's reveal, {_in_splits(late)}"
    yield from about(Code.LATE_VOID, [(case, case.voided_at) for case in late], what)

    early_by_key = defaultdict(list)
    for case in voided:
        if case.void_timing == "early":
            early_by_key[case.voided_by].append(case)
    for actor, early in early_by_key.items():
        assert actor, "a void has its writer"
        what = f"a void before any run, by {_whose_key(state, actor)}, {_in_splits(early)}"
        if as_late := [case for case in early if case.counts_as_voided_late]:
            what += f" (the custodian had sealed {len(as_late):,}, which count as voided late)"
        yield from about(Code.EARLY_VOID, [(case, case.voided_at) for case in early], what)


def _whose_key(state: State, actor: str) -> str:
    if actor == actor_of(state.created.creator):
        whose = "the creator's key"
    elif actor == actor_of(state.created.custodian):
        whose = "the custodian's key"
    else:
        whose = "the granted key"
    return f"{whose} {state.keys[actor]:.21}…"


def given_away(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    cases = [case for case in shown.cases if case.voided_at is not None and case.void_timing == "given away"]
    what = f"a void after the reveal of another case in the same group, {_in_splits(cases)}"
    if cases and (unlike := _unlike_what_was_revealed(state, cases)):
        what += f" ({len(unlike):,} with another question than any such case)"
    return about(Code.GIVEN_AWAY, [(case, case.voided_at) for case in cases], what)


def _unlike_what_was_revealed(state: State, voided: Sequence[Case]) -> list[Case]:
    """That they were given away is only the word of whoever declared their groups."""
    revealed = {(case.group, case.spec.question) for case in state.cases.values() if case.was_revealed_unvoided}
    return [case for case in voided if (case.group, case.spec.question) not in revealed]


def without_outcome(shown: ScoreSelection) -> Iterator[Finding]:
    cases = [case for split in shown.scored_splits for case in split.without_outcome()]
    what = f"no outcome, and so no score, {_in_splits(cases)}"
    if sealed := [case for case in cases if case.progress == "sealed"]:
        what += f" ({len(sealed):,} still sealed)"
    if pending := [case for case in cases if case.is_pending(shown.due_by)]:
        what += f" ({len(pending):,} pending)"
    return about(Code.NO_OUTCOME, [(case, case.declared_at) for case in cases], what)


def corrections(splits: Sequence[Split]) -> Iterator[Finding]:
    corrected = [case for split in splits for case in split.cases if len(case.outcomes) > 1 and not case.is_voided]
    return about(Code.CORRECTED_OUTCOME, [(case, case.outcomes[-1].seq) for case in corrected], "a corrected outcome")


def sealed_though_pending(shown: ScoreSelection) -> Iterator[Finding]:
    if shown.due_by is None:
        return
    cases = [case for case in shown.cases if case.progress == "sealed" and case.is_pending(shown.due_by)]
    what = f"a sealed outcome, which counts as pending only by its `resolves`, {_in_splits(cases)}"
    yield from about(Code.PENDING_SEALED, [(case, case.sealed_at) for case in cases], what)


def added_to_the_custodians(splits: Sequence[Split]) -> Iterator[Finding]:
    """Among the held-out cases, which make a score, or the training ones, which make a base rate."""
    added = []
    for role in ("held-out", "train"):
        cases = [case for split in splits if split.role == role for case in split.cases]
        if any(case.is_custodians for case in cases):
            added += [case for case in cases if not case.is_custodians and not case.is_voided]
    what = f"a declaration by another key, among cases that the custodian declared, {_in_splits(added)}"
    return about(Code.ADDED_CASES, [(case, case.declared_at) for case in added], what)
