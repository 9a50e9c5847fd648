"""Caveats about how much each case weighs in a score, and how many independent cases its interval assumes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection, Stratum, strata_of
from ledger.kernel import tags
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, Group
from ledger.kernel.text import count, some

# A stratum is thin if it has one cluster. It also is if it has few, and each of its cases outweighs many others.
_FEW_CLUSTERS = 30
_TIMES_SMALLER = 10  # than the largest stratum, in cases or in clusters
_MOST_VARIANCE_LOST = 0.25


def averaging(shown: ScoreSelection) -> Iterator[Finding]:
    sizes = [len(stratum.cases) for strata in shown.strata_of_each_score for stratum in strata]
    if sizes:
        each = count(max(sizes), "scored case")
        if min(sizes) < max(sizes):
            each = f"from {min(sizes):,} to {each}"
        message = f'scores are averaged over "{shown.tag}": its values weigh the same, and have {each} each'
        yield Finding(Code.AVERAGED, message)


def thin_strata(shown: ScoreSelection) -> Iterator[Finding]:
    thin = []
    for strata in shown.strata_of_each_score:
        if not _are_groups(strata, shown.tag):
            thin += _thin_among(strata)
    values = some(dict.fromkeys(stratum.value for stratum in thin), 3)
    what = f'a value of "{shown.tag}" that has few clusters, yet weighs as much as any other ({values})'
    yield from about(Code.THIN_STRATUM, [(case, case.declared_at) for each in thin for case in each.cases], what)


def mixed_groups(shown: ScoreSelection) -> Iterator[Finding]:
    """Whoever declares the cases could put all the hard questions in one group, or an easy one in many."""
    mixed = []
    for strata in shown.strata_of_each_score:
        if _are_groups(strata, shown.tag):
            mixed += _mixed_among(strata)
    what = "a group that has one vote, but is not the whole of one question, with one case at each cutoff"
    yield from about(Code.MIXED_GROUP, [(case, case.declared_at) for each in mixed for case in each.cases], what)


def weighs_unfairly(cases: Iterable[Case], tag: str) -> bool:
    """Whether averaging these cases over the tag draws either of those two warnings."""
    strata = strata_of(cases, tag)
    return len(_mixed_among(strata) if _are_groups(strata, tag) else _thin_among(strata)) > 0


def _are_groups(strata: list[Stratum], tag: str | None) -> bool:
    """A declared tag of that name may be anything."""
    return tag == tags.GROUP and all(case.group.name == each.value for each in strata for case in each.cases)


def _mixed_among(groups: list[Stratum]) -> list[Stratum]:
    if len(groups) < 2:
        return []
    groups_of_question = defaultdict(set)
    for group in groups:
        for case in group.cases:
            groups_of_question[_question(case), _which_one(case)].add(group.value)
    parted = {name for names in groups_of_question.values() if len(names) > 1 for name in names}
    return [group for group in groups if group.value in parted or not _is_one_question(group.cases)]


def _question(case: Case) -> tuple[object, ...]:
    spec = case.spec
    return (spec.question, spec.resolves, frozenset(spec.options), spec.low, spec.high)


def _which_one(case: Case) -> str:
    """Questions with one text may differ in what is shown. So may the weeks of one question, which then share an ID."""
    if not case.spec.context:
        return ""
    return case.question_id or repr(case.spec.context)


def _is_one_question(cases: list[Case]) -> bool:
    questions = {(_question(case), _which_one(case)) for case in cases}
    outcomes = {repr(case.outcome) for case in cases if case.outcome is not None}
    cutoffs = {case.spec.cutoff for case in cases}
    return len(questions) == 1 and len(outcomes) <= 1 and len(cutoffs) == len(cases)


def _thin_among(strata: list[Stratum]) -> list[Stratum]:
    """Of one score's strata. If there is only one, the averaging changes nothing."""
    if len(strata) < 2:
        return []
    most_cases = max(len(stratum.cases) for stratum in strata)
    most_clusters = max(stratum.clusters for stratum in strata)
    thin = []
    for stratum in strata:
        times_smaller = max(most_cases / len(stratum.cases), most_clusters / stratum.clusters)
        if stratum.clusters == 1 or (stratum.clusters < _FEW_CLUSTERS and times_smaller > _TIMES_SMALLER):
            thin.append(stratum)
    return thin


def small_strata(shown: ScoreSelection) -> Iterator[Finding]:
    """Centring a stratum on its own mean hides one cluster's worth of its variance. With many, that adds up."""
    for strata in shown.strata_of_each_score:
        centred = [stratum.clusters for stratum in strata if stratum.clusters > 1]
        # The formula makes up for one stratum.
        if len(centred) > 2 and (len(centred) - 1) / (sum(centred) - 1) > _MOST_VARIANCE_LOST:
            message = (
                f'{len(centred):,} values of "{shown.tag}" have only {sum(centred):,} clusters among them, '
                f'so intervals on "{strata[0].cases[0].split.name}" are too narrow, and p-values too small'
            )
            yield Finding(Code.SMALL_STRATA, message)
            return


def groups_across_clusters(shown: ScoreSelection) -> Iterator[Finding]:
    """Copies of a question count as one group here, even if each was declared with a group of its own."""
    cases = [case for case in shown.cases if case.voided_at is None]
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
            for key in _ways_to_be_a_copy(case):
                first = first_copy.setdefault(key, case)
                if first.cluster != case.cluster:
                    spread |= {first.group, case.group}
    if spread:
        what = "the same group or question as a case in another cluster, so that intervals are too narrow"
        places = [(case, case.declared_at) for case in cases if case.group in spread]
        yield from about(Code.GROUP_ACROSS_CLUSTERS, places, what)


def _ways_to_be_a_copy(case: Case) -> list[tuple[object, ...]]:
    """The same brief, at the same cutoff or about the same day. Splits of different roles are never pooled."""
    spec = case.spec
    brief = (case.split.role, spec.question, spec.options, spec.queries, repr(spec.context))
    keys: list[tuple[object, ...]] = [(*brief, "cutoff", spec.cutoff)]
    if spec.resolves is not None:
        keys.append((*brief, "resolves", spec.resolves))
    return keys


def repeats(shown: ScoreSelection) -> Iterator[Finding]:
    """Within a split. A question that recurs in a later round is a new forecast."""
    if shown.tag == tags.GROUP and all(_are_groups(strata, shown.tag) for strata in shown.strata_of_each_score):
        return
    cases = questions = 0
    for split in shown.scored_splits:
        groups = [case.group for case in split.cases if case.counted_outcome() is not None]
        cases += len(groups)
        questions += len(set(groups))
    if questions < cases:
        message = f"the {cases:,} scored cases are in {count(questions, 'group')}, so a question can count many times"
        yield Finding(Code.REPEATED_QUESTIONS, message)
