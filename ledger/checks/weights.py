"""Checks on how much each case weighs in a score, and how many independent cases its interval assumes.

The gate decides by the same facts, so the rules themselves are in `verdict/strata.py`.
"""

from collections.abc import Iterator

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel import tags
from ledger.kernel.text import count, some
from ledger.verdict import strata


@check("averaged", severity="note", order=10, attested=True)
def averaging(selection: Selection) -> Iterator[Observation]:
    sizes = [len(stratum.cases) for of_score in selection.strata_of_each_score for stratum in of_score]
    if sizes:
        each = count(max(sizes), "scored case")
        if min(sizes) < max(sizes):
            each = f"from {min(sizes):,} to {each}"
        message = f'scores are averaged over "{selection.tag}": its values weigh the same, and have {each} each'
        yield Observation(message)


@check("thin-stratum", severity="warning", order=130, attested=True, clause="thin strata give undue weight to {cases}")
def thin_strata(selection: Selection) -> Iterator[Observation]:
    thin = []
    for of_score in selection.strata_of_each_score:
        thin += strata.thin_strata(of_score, selection.tag)
    values = some(dict.fromkeys(stratum.value for stratum in thin), 3)
    problem = f'a value of "{selection.tag}" that has few clusters, yet weighs as much as any other ({values})'
    yield from about([(case, case.declared_at) for stratum in thin for case in stratum.cases], problem)


@check(
    "mixed-group", severity="warning", order=140, attested=True, clause="questions do not have one vote each in {cases}"
)
def mixed_groups(selection: Selection) -> Iterator[Observation]:
    mixed = []
    for of_score in selection.strata_of_each_score:
        mixed += strata.mixed_groups(of_score, selection.tag)
    problem = "a group that has one vote, but is not the whole of one question, with one case at each cutoff"
    yield from about([(case, case.declared_at) for group in mixed for case in group.cases], problem)


@check(
    "small-strata",
    severity="warning",
    order=150,
    attested=True,
    clause="the strata are small, so intervals are too narrow",
)
def small_strata(selection: Selection) -> Iterator[Observation]:
    if reason := strata.why_strata_are_too_small(selection.strata_of_each_score, selection.tag):
        yield Observation(reason)


@check(
    "group-across-clusters",
    severity="warning",
    order=160,
    attested=True,
    clause="a question is in several clusters, so intervals are too narrow",
)
def groups_across_clusters(selection: Selection) -> Iterator[Observation]:
    cases = strata.cases_across_clusters(selection.splits)
    yield from about([(case, case.declared_at) for case in cases], strata.ACROSS_CLUSTERS)


@check("repeated-questions", severity="note", order=20, attested=True, clause="some questions count several times")
def repeated_questions(selection: Selection) -> Iterator[Observation]:
    """Count within each split. A question that recurs in a later round is a new forecast."""
    tag = selection.tag
    if tag == tags.GROUP and all(strata.are_groups(of_score, tag) for of_score in selection.strata_of_each_score):
        return
    cases = questions = 0
    for split in selection.scored_splits:
        groups = [case.group for case in split.cases if case.counted_outcome() is not None]
        cases += len(groups)
        questions += len(set(groups))
    if questions < cases:
        message = f"the {cases:,} scored cases are in {count(questions, 'group')}, so a question can count many times"
        yield Observation(message)
