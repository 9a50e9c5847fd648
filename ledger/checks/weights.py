"""Checks on how much each case weighs in a score, and how many independent cases its interval assumes.

The gate decides by the same facts, so the rules themselves are in `verdict/strata.py`.
"""

from collections.abc import Iterator
from math import isclose

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel import tags
from ledger.kernel.text import count, some
from ledger.scoring.scores import average, case_scores, scored, standard_error
from ledger.verdict import strata


@check("averaged", severity="note", order=10)
def averaging(selection: Selection) -> Iterator[Observation]:
    """The score is averaged over a tag.

    The note says how many cases the tag's values have.
    """
    sizes = [len(stratum.cases) for of_score in selection.strata_of_each_score for stratum in of_score]
    if sizes:
        each = count(max(sizes), "scored case")
        if min(sizes) < max(sizes):
            each = f"from {min(sizes):,} to {each}"
        message = f'scores are averaged over "{selection.tag}": its values weigh the same, and have {each} each'
        yield Observation(message)


@check("thin-stratum", severity="warning", order=130, clause="thin strata give undue weight to {cases}")
def thin_strata(selection: Selection) -> Iterator[Observation]:
    """One value of the `--average-over` tag has too few cases for its weight."""
    thin = []
    for of_score in selection.strata_of_each_score:
        thin += strata.thin_strata(of_score, selection.tag)
    values = some(dict.fromkeys(stratum.value for stratum in thin), 3)
    problem = f'a value of "{selection.tag}" that has few clusters, yet weighs as much as any other ({values})'
    yield from about([(case, case.declared_at) for stratum in thin for case in stratum.cases], problem)


@check("mixed-group", severity="warning", order=140, clause="questions do not have one vote each in {cases}")
def mixed_groups(selection: Selection) -> Iterator[Observation]:
    """Questions do not have one vote each.

    Either the score is averaged over `group`, and groups and questions are not one to one. Or some questions have more
    cutoffs or copies, which improves the score by more than its standard error.
    """
    mixed = []
    for of_score in selection.strata_of_each_score:
        mixed += strata.mixed_groups(of_score, selection.tag)
    problem = "a group that has one vote, but is not the whole of one question, with one case at each cutoff"
    yield from about([(case, case.declared_at) for group in mixed for case in group.cases], problem)
    if selection.is_pooled and strata.has_repeated_questions(selection.cases):
        yield from _flattering_cutoffs(selection)


def _flattering_cutoffs(selection: Selection) -> Iterator[Observation]:
    """Find scores that owe more than their standard error to the easy questions' having more cutoffs."""
    for name in selection.run_names:
        runs = [run for run in selection.ranked_runs if run.name == name]
        for kind in dict.fromkeys(kind for run in runs for kind in run.split.kinds()):
            metric = selection.state.metric(kind)
            if metric.function is None:
                continue
            values = [value for run in runs for value in scored(case_scores(run, kind, metric, selection.where))]
            fair = max((average(votes, None) or 0.0 for votes in strata.one_vote_each(values)), default=None)
            score, error = average(values, selection.tag), standard_error(values, selection.tag).value
            if fair is not None and score is not None and fair > score + (error or 0.0) and not isclose(fair, score):
                message = (
                    f"questions have unequal numbers of cases, and with one vote for each question, "
                    f'"{name}" scores {fair:#.4g} and not {score:#.4g}'
                )
                yield Observation(message, cases=[case.id for case, _ in values])


@check(
    "small-strata",
    severity="warning",
    order=150,
    clause="the strata are small, so intervals are too narrow",
)
def small_strata(selection: Selection) -> Iterator[Observation]:
    """Three or more values of the `--average-over` tag have, on average, under four clusters each.

    With two each, the standard error is too small by a factor of 1.4. `--average-over none` gives a sound one.
    """
    if reason := strata.why_strata_are_too_small(selection.strata_of_each_score, selection.tag):
        yield Observation(reason)


@check(
    "group-across-clusters",
    severity="warning",
    order=160,
    clause="a question is in several clusters, so intervals are too narrow",
)
def groups_across_clusters(selection: Selection) -> Iterator[Observation]:
    """One group is spread over several clusters, so intervals are too narrow.

    Copies of a question count as one group if they share a cutoff or a `resolves` day.
    """
    cases = strata.cases_across_clusters(selection.cases)
    yield from about([(case, case.declared_at) for case in cases], strata.ACROSS_CLUSTERS)


@check("repeated-questions", severity="note", order=20, clause="some questions count several times")
def repeated_questions(selection: Selection) -> Iterator[Observation]:
    """Some scored cases of one split share a group, so one question counts several times.

    Averaging over `group` makes it count once. Count within each split. A question that recurs in a later round is a
    new forecast.
    """
    tag = selection.tag
    if tag == tags.GROUP and all(strata.are_groups(of_score, tag) for of_score in selection.strata_of_each_score):
        return
    cases = questions = 0
    for split in selection.scored_splits:
        groups = [case.group for case in split.selected(selection.where) if case.counted_outcome() is not None]
        cases += len(groups)
        questions += len(set(groups))
    if questions < cases:
        message = f"the {cases:,} scored cases are in {count(questions, 'group')}, so a question can count many times"
        yield Observation(message)
