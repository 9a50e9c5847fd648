"""Caveats about how much each case weighs in a score, and how many independent cases its interval assumes."""

from collections import Counter
from collections.abc import Iterator

from ledger.codes import Code
from ledger.core.state import Case, Group
from ledger.errors import Finding
from ledger.text import count, some
from ledger.verify.caveats.cases import about
from ledger.verify.caveats.shown import Shown, Stratum

# A stratum is thin if it has one cluster. It also is if it has few, and each of its cases outweighs many others.
_FEW_CLUSTERS = 30
_TIMES_SMALLER = 10  # than the largest stratum, in cases or in clusters
_MOST_VARIANCE_LOST = 0.25


def averaging(shown: Shown) -> Iterator[Finding]:
    sizes = [len(stratum.cases) for strata in shown.strata_of_each_score for stratum in strata]
    if sizes:
        each = f"{min(sizes):,}" if min(sizes) == max(sizes) else f"from {min(sizes):,} to {max(sizes):,}"
        message = (
            f'scores are averaged over "{shown.tag}": its values weigh the same, and have {each} scored cases each'
        )
        yield Finding(Code.AVERAGED, message)


def thin_strata(shown: Shown) -> Iterator[Finding]:
    thin = [stratum for strata in shown.strata_of_each_score for stratum in thin_among(strata)]
    values = some(dict.fromkeys(stratum.value for stratum in thin), 3)
    what = f'a value of "{shown.tag}" that has few clusters, yet weighs as much as any other ({values})'
    yield from about(Code.THIN_STRATUM, [(case, case.declared_at) for each in thin for case in each.cases], what)


def thin_among(strata: list[Stratum]) -> list[Stratum]:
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


def small_strata(shown: Shown) -> Iterator[Finding]:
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


def groups_across_clusters(shown: Shown) -> Iterator[Finding]:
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


def repeats(shown: Shown) -> Iterator[Finding]:
    """Within a split. A question that recurs in a later round is a new forecast."""
    cases = questions = 0
    for split in shown.scored_splits:
        groups = [case.group for case in split.cases if case.counted_outcome() is not None]
        cases += len(groups)
        questions += len(set(groups))
    if questions < cases:
        message = f"the {cases:,} scored cases are in {count(questions, 'group')}, so a question can count many times"
        yield Finding(Code.REPEATED_QUESTIONS, message)
