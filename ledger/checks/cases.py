"""Checks on cases: those that a score does not count, those that never became cases, and who added them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from ledger.checks.registry import CheckScope, Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.fields import FileRows, FilterName
from ledger.kernel.identity import actor_of
from ledger.kernel.state import Case, DeclaredFile, Split, State, is_nowcast
from ledger.kernel.text import count, listed, some
from ledger.verdict.counting import given_away_in_name_only


def _in_splits(cases: Iterable[Case]) -> str:
    return f"in {some(dict.fromkeys(case.split.name for case in cases), 3)}"


# Voids


@check("late-void", severity="note", order=1, clause="voids after a run or a reveal took out {cases}")
def late_voids(selection: Selection) -> Iterator[Observation]:
    """Cases were voided after a run had started on their split, or after their reveal."""
    late = [case for case in _voided_cases(selection) if case.void_timing == "late"]
    problem = f"a void after the split's first run or the case's reveal, {_in_splits(late)}"
    yield from about([(case, case.voided_at) for case in late], problem)


@check("early-void", severity="note", order=2, clause="voids before any run took out {cases}")
def early_voids(selection: Selection) -> Iterator[Observation]:
    """Cases were voided before any run."""
    early_by_key = defaultdict(list)
    for case in _voided_cases(selection):
        if case.void_timing == "early":
            early_by_key[case.voided_by].append(case)
    for actor, early in early_by_key.items():
        assert actor, "a void has its writer"
        problem = f"a void before any run, by {_whose_key(selection.state, actor)}, {_in_splits(early)}"
        if as_late := [case for case in early if case.counts_as_voided_late]:
            problem += f" (the custodian had sealed {len(as_late):,}, which count as voided late)"
        yield from about([(case, case.voided_at) for case in early], problem)


def _voided_cases(selection: Selection) -> list[Case]:
    return [case for split in selection.splits_relied_on for case in split.cases if case.voided_at is not None]


def _whose_key(state: State, actor: str) -> str:
    if actor == actor_of(state.created.creator):
        whose = "the creator's key"
    elif actor == actor_of(state.created.custodian):
        whose = "the custodian's key"
    else:
        whose = "the granted key"
    return f"{whose} {state.keys[actor]:.21}…"


@check("given-away", severity="note", order=60)
def given_away(selection: Selection) -> Iterator[Observation]:
    """Cases were voided after another case in their group was revealed.

    The note says how many ask a different question from the revealed case.
    """
    cases = [case for case in selection.cases if case.voided_at is not None and case.void_timing == "given away"]
    problem = f"a void after the reveal of another case in the same group, {_in_splits(cases)}"
    if unlike := given_away_in_name_only(selection.state, cases):
        problem += f" ({len(unlike):,} with another question than any such case)"
    yield from about([(case, case.voided_at) for case in cases], problem)


# Outcomes


@check("no-outcome", severity="note", order=70)
def without_outcome(selection: Selection) -> Iterator[Observation]:
    """Some cases are not in the score, because they are unresolved, still sealed, pending or withdrawn."""
    cases = [case for split in selection.scored_splits for case in split.without_outcome()]
    cases = [case for case in cases if case.is_in(selection.where)]
    problem = f"no outcome, and so no score, {_in_splits(cases)}"
    if sealed := [case for case in cases if case.progress == "sealed"]:
        problem += f" ({len(sealed):,} still sealed)"
    if pending := [case for case in cases if case.is_pending(selection.context.due_by)]:
        problem += f" ({len(pending):,} pending)"
    yield from about([(case, case.declared_at) for case in cases], problem)


@check("corrected-outcome", severity="note", order=3, clause="the outcome of {cases} was corrected")
def corrections(selection: Selection) -> Iterator[Observation]:
    """An outcome was corrected or withdrawn."""
    cases = [case for split in selection.splits_relied_on for case in split.cases]
    corrected = [case for case in cases if len(case.outcomes) > 1 and not case.is_voided]
    yield from about([(case, case.outcomes[-1].seq) for case in corrected], "a corrected outcome")


# Declarations


@check(
    "no-resolves",
    severity="warning",
    scope=CheckScope.RECORD,
    order=50,
    clause="no day of resolution is given for {cases}",
)
def no_resolves(selection: Selection) -> Iterator[Observation]:
    """A case has no `resolves` day, so its cutoff may be later than the event."""
    places = [(case, case.declared_at) for case in selection.unvoided_cases if case.spec.resolves is None]
    yield from about(places, "no `resolves`, so the cutoff may follow the event")


@check(
    "nowcast",
    severity="note",
    order=45,
    clause="{cases} had resolved by the cutoff, and by the declarer's word had not been reported yet",
)
def nowcasts(selection: Selection) -> Iterator[Observation]:
    """Some cases had resolved by their cutoff. That they were reported only later is the declarer's word."""
    cases = [case for case in selection.unvoided_cases if is_nowcast(case.spec)]
    problem = "a cutoff on or after `resolves`, where the declarer says that the outcome is reported only later"
    yield from about([(case, case.declared_at) for case in cases], problem)


@check("added-cases", severity="warning", order=40, clause="another key added {cases} to the custodian's")
def added_cases(selection: Selection) -> Iterator[Observation]:
    """A separate custodian declared some cases, and another key declared others.

    Look among the held-out cases, which make a score, and the training cases, which make a base rate.
    """
    added = []
    for role in ("held-out", "train"):
        cases = [case for split in selection.splits_relied_on if split.role == role for case in split.cases]
        if any(case.is_custodians for case in cases):
            added += [case for case in cases if not case.is_custodians and not case.is_voided]
    problem = f"a declaration by another key, among cases that the custodian declared, {_in_splits(added)}"
    yield from about([(case, case.declared_at) for case in added], problem)


# Rows of a file that never became cases


@check("rows-left-out", severity="note", order=50, clause="rows of the file of cases were left out")
def rows_left_out(selection: Selection) -> Iterator[Observation]:
    """`declare` left out rows of its file."""
    files = [file for file in _files_of(selection.state, selection.splits) if rows_by_option(file.counts)]
    if not files:
        return
    rows: Counter[str] = Counter()
    for file in files:
        rows.update(rows_by_option(file.counts))
    read = sum(file.counts["rows"] for file in files)
    message = (
        f"of {count(read, 'row')} read for {_split_names(files)}, {rows.total():,} were left out: {describe_rows(rows)}"
    )
    yield Observation(message, files[0].seq)


@check(
    "filtered-by-outcome",
    severity="warning",
    order=50,
    clause="rows of the file of cases were left out for their outcome",
)
def filtered_by_outcome(selection: Selection) -> Iterator[Observation]:
    """`declare` left rows out by a filter on their outcome column, or skipped them for an invalid outcome."""
    files = [file for file in _files_of(selection.state, selection.splits_relied_on) if file.rows_left_out_by_outcome]
    if files:
        rows = sum(file.rows_left_out_by_outcome for file in files)
        message = f"their outcomes kept {count(rows, 'row')} out of {_split_names(files)}"
        yield Observation(message, files[0].seq)


def rows_by_option(counts: FileRows) -> Counter[str]:
    """Return how many rows each option left out, for the options that left any out."""
    rows: Counter[str] = Counter()
    for each in counts["left_out"]:
        option = f"--{each['option']}"
        if each["option"] in get_args(FilterName):
            option += f' on "{each["column"]:.60}"'
        rows[option] += each["rows"]
    rows["--skip-invalid"] = counts["invalid"]
    return +rows


def describe_rows(rows: Counter[str]) -> str:
    return listed((f"{number:,} by {option}" for option, number in rows.items()), 20)


def _files_of(state: State, splits: Sequence[Split]) -> list[DeclaredFile]:
    names = {split.name for split in splits}
    return [file for file in state.files if not names.isdisjoint(file.splits)]


def _split_names(files: Sequence[DeclaredFile]) -> str:
    return some(dict.fromkeys(name for file in files for name in file.splits), 3)
