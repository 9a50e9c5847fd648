"""Caveats about cases: those that a score does not count, and those that it counts but should not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ledger.codes import Code
from ledger.core.state import Case, SavedSearch, Split, State
from ledger.errors import Finding
from ledger.identity import actor_of
from ledger.text import count, some
from ledger.verify.caveats.shown import Shown
from ledger.verify.leaks import Leak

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


def given_away(shown: Shown) -> Iterator[Finding]:
    cases = [case for case in shown.cases if case.voided_at is not None and case.void_timing == "given away"]
    what = f"a void after another case's reveal gave the outcome away, {_in_splits(cases)}"
    return about(Code.GIVEN_AWAY, [(case, case.voided_at) for case in cases], what)


def without_outcome(shown: Shown) -> Iterator[Finding]:
    cases = [case for split in shown.scored_splits for case in split.without_outcome()]
    what = f"no outcome, and so no score, {_in_splits(cases)}"
    if pending := [case for case in cases if case.is_pending(shown.due_by)]:
        what += f" ({len(pending):,} pending)"
    return about(Code.NO_OUTCOME, [(case, case.declared_at) for case in cases], what)


def corrections(splits: Sequence[Split]) -> Iterator[Finding]:
    corrected = [case for split in splits for case in split.cases if len(case.outcomes) > 1 and not case.is_voided]
    return about(Code.CORRECTED_OUTCOME, [(case, case.outcomes[-1].seq) for case in corrected], "a corrected outcome")


def outcomes_shown(leaks: Sequence[Leak], shown: Shown) -> Iterator[Finding]:
    splits = set(shown.splits)
    by_column: dict[str | None, list[tuple[Case, int]]] = defaultdict(list)
    for leak in leaks:
        by_column[leak.column] += [(case, case.declared_at) for case in leak.cases if case.split in splits]
    for column, places in by_column.items():
        if column is None:
            what = "an outcome that shows in the order in which the cases were declared"
        else:
            what = f'an outcome that the column "{column}" gives away'
        yield from about(Code.OUTCOME_SHOWN, places, what)


def mixed_corpora(searches: Iterable[SavedSearch]) -> Iterator[Finding]:
    """The evidence sets in which these searches are of more than one corpus."""
    first_uses: dict[str, dict[str, int]] = defaultdict(dict)  # by set, then by corpus
    for search in searches:
        if search.settings.corpus is not None:
            first_uses[search.set].setdefault(search.settings.corpus, search.seq)
    for name, corpora in first_uses.items():
        if len(corpora) > 1:
            hashes = some(f"{corpus:.12}" for corpus in corpora)
            message = f'the evidence set "{name}" mixes {len(corpora):,} corpora, whose hashes begin {hashes}'
            yield Finding(Code.MIXED_CORPORA, message, sorted(corpora.values())[1])
