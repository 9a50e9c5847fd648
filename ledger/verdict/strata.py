"""When a score weights its cases unfairly, and when its interval is too narrow.

The gate decides by these rules, and `checks/weights.py` warns of the same facts. When a score is averaged over a tag,
the cases that share a value of the tag are a *stratum*, and every stratum has the same weight.

That can give a few cases most of a score. If 40 easy cases have a value each and 160 hard ones share one, the easy ones
make up 40/41 of it. Milder weights pass: two strata of 20 easy cases outweigh one of 160, and none is thin.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ledger.kernel import tags
from ledger.kernel.state import Case, Group
from ledger.scoring.scores import CaseValue

# A stratum is thin if it has one cluster. It also is if it has few, and each of its cases outweighs many others.
_FEW_CLUSTERS = 30
_TIMES_SMALLER = 10  # than the largest stratum, in cases or in clusters
_MAX_VARIANCE_LOST = 0.25

# What is wrong with the cases that `cases_across_clusters` returns.
ACROSS_CLUSTERS = "the same group or question as a case in another cluster, so that intervals are too narrow"


class Stratum(NamedTuple):
    value: str | None
    cases: list[Case]
    clusters: int


def strata_of(cases: Iterable[Case], tag: str) -> list[Stratum]:
    by_value = defaultdict(list)
    for case in cases:
        by_value[case.tag(tag)].append(case)
    return [Stratum(value, members, len({case.cluster for case in members})) for value, members in by_value.items()]


def strata_by_kind(cases: Iterable[Case], tag: str | None) -> list[list[Stratum]]:
    """Return the strata of each score on these cases. Each kind of case has a score of its own."""
    if tag is None:
        return []
    by_kind = defaultdict(list)
    for case in cases:
        if case.counted_outcome() is not None:
            by_kind[case.kind].append(case)
    return [strata_of(of_kind, tag) for of_kind in by_kind.values()]


# Unfair weights


def is_weighted_unfairly(cases: Iterable[Case], tag: str) -> bool:
    """Return whether averaging these cases over the tag gives a thin stratum or a mixed group."""
    strata = strata_of(cases, tag)
    return len(thin_strata(strata, tag)) > 0 or len(mixed_groups(strata, tag)) > 0


def are_groups(strata: list[Stratum], tag: str | None) -> bool:
    """Return whether the strata are the cases' groups. A declared tag with the name "group" may be anything."""
    return tag == tags.GROUP and all(case.group.name == each.value for each in strata for case in each.cases)


def thin_strata(strata: list[Stratum], tag: str | None) -> list[Stratum]:
    """Return the thin strata of one score. With a single stratum, the averaging changes nothing."""
    if len(strata) < 2 or are_groups(strata, tag):
        return []
    most_cases = max(len(stratum.cases) for stratum in strata)
    most_clusters = max(stratum.clusters for stratum in strata)
    thin = []
    for stratum in strata:
        times_smaller = max(most_cases / len(stratum.cases), most_clusters / stratum.clusters)
        if stratum.clusters == 1 or (stratum.clusters < _FEW_CLUSTERS and times_smaller > _TIMES_SMALLER):
            thin.append(stratum)
    return thin


def mixed_groups(strata: list[Stratum], tag: str | None) -> list[Stratum]:
    """Return the groups of one score that have one vote each, but are not exactly one question.

    Whoever declares the cases could put all the hard questions in one group, or an easy one in many.
    """
    if len(strata) < 2 or not are_groups(strata, tag):
        return []
    groups_of_question = defaultdict(set)
    for group in strata:
        for case in group.cases:
            groups_of_question[_question(case), _variant(case)].add(group.value)
    sharing_a_question = {name for names in groups_of_question.values() if len(names) > 1 for name in names}
    return [group for group in strata if group.value in sharing_a_question or not _is_one_question(group.cases)]


def _question(case: Case) -> tuple[object, ...]:
    spec = case.spec
    return (spec.question, spec.resolves, frozenset(spec.options), spec.low, spec.high)


def _variant(case: Case) -> str:
    """Tell apart questions that have the same text but different contexts.

    The context of one question can also change from week to week, and its cases then share a question id.
    """
    if not case.spec.context:
        return ""
    return case.question_id or repr(case.spec.context)


def _is_one_question(cases: list[Case]) -> bool:
    questions = {(_question(case), _variant(case)) for case in cases}
    outcomes = {repr(case.outcome) for case in cases if case.outcome is not None}
    cutoffs = {case.spec.cutoff for case in cases}
    return len(questions) == 1 and len(outcomes) <= 1 and len(cutoffs) == len(cases)


def has_repeated_questions(cases: Sequence[Case]) -> bool:
    groups = {case.group for case in cases}
    wordings = {case.spec.question for case in cases}
    return len(groups) < len(cases) or len(wordings) < len(cases)


def one_vote_each(values: Sequence[CaseValue]) -> Iterator[list[CaseValue]]:
    """If questions have unequal numbers of cutoffs or copies, yield each question's first case, with its mean.

    A question is tried both as a group and as a wording, since whoever declares the cases chooses their groups.
    """
    if not has_repeated_questions([case for case, _ in values]):
        return
    by_group: dict[object, list[CaseValue]] = defaultdict(list)
    by_wording: dict[object, list[CaseValue]] = defaultdict(list)
    for case, value in values:
        by_group[case.group].append((case, value))
        by_wording[_question(case), _variant(case)].append((case, value))
    # A group can hold several questions, so only its cutoffs count. A wording counts with every copy.
    if len({len({case.spec.cutoff for case, _ in group}) for group in by_group.values()}) > 1:
        yield _means(by_group.values())
    if len({len(copies) for copies in by_wording.values()}) > 1:
        yield _means(by_wording.values())


def _means(questions: Iterable[list[CaseValue]]) -> list[CaseValue]:
    return [(question[0][0], fmean(value for _, value in question)) for question in questions]


# Narrow intervals


def why_strata_are_too_small(strata_of_scores: Iterable[list[Stratum]], tag: str | None) -> str | None:
    """Describe the first score whose strata are too small for a sound interval, or return None.

    Centring a stratum on its own mean hides one cluster's worth of its variance. With many strata, that adds up.
    """
    for strata in strata_of_scores:
        centred = [stratum.clusters for stratum in strata if stratum.clusters > 1]
        # The formula makes up for one stratum.
        if len(centred) > 2 and (len(centred) - 1) / (sum(centred) - 1) > _MAX_VARIANCE_LOST:
            return (
                f'{len(centred):,} values of "{tag}" have only {sum(centred):,} clusters among them, '
                f'so intervals on "{strata[0].cases[0].split.name}" are too narrow, and p-values too small'
            )
    return None


def cases_across_clusters(declared: Iterable[Case]) -> list[Case]:
    """Return the unvoided cases whose group is spread over several clusters, which an interval takes as independent.

    Copies of a question count as one group here, even if each was declared with a group of its own.
    """
    cases = [case for case in declared if case.voided_at is None]
    if not has_repeated_questions(cases):
        return []
    spread = set()
    first_of_group: dict[Group, Case] = {}
    for case in cases:
        first = first_of_group.setdefault(case.group, case)
        if first is not case and first.cluster != case.cluster:
            spread.add(case.group)
    times_asked = Counter(case.spec.question for case in cases)
    first_copy: dict[tuple[object, ...], Case] = {}
    for case in cases:
        if times_asked[case.spec.question] > 1:
            for key in _copy_keys(case):
                first = first_copy.setdefault(key, case)
                if first.cluster != case.cluster:
                    spread |= {first.group, case.group}
    if not spread:
        return []
    return [case for case in cases if case.group in spread]


def _copy_keys(case: Case) -> list[tuple[object, ...]]:
    """Return keys that a case shares with its copies: the same brief, at the same cutoff or about the same day.

    The role is part of each key, since splits of different roles are never pooled.
    """
    spec = case.spec
    brief = (case.split.role, spec.question, spec.options, spec.queries, repr(spec.context))
    keys: list[tuple[object, ...]] = [(*brief, "cutoff", spec.cutoff)]
    if spec.resolves is not None:
        keys.append((*brief, "resolves", spec.resolves))
    return keys
