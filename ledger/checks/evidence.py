"""Checks on evidence: lookups that went badly, and evidence that differs where a reader would expect the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ledger.checks.registry import CheckScope, Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.fields import SEARCH_KIND
from ledger.kernel.state import Case, RunOnSplit, SavedLookup
from ledger.kernel.text import some
from ledger.verdict.evidence import why_searches_differ
from ledger.verdict.pooling import run_label

# Poor lookups


@check(
    "no-index-time",
    severity="warning",
    scope=CheckScope.RECORD,
    order=10,
    clause="evidence for {cases} has no index time",
)
def untimed_documents(selection: Selection) -> Iterator[Observation]:
    """An agent was shown a document that has no index time."""
    untimed = [(case, lookup) for case, lookup in selection.lookups if lookup.lacks_index_time]
    places = [(case, lookup.seq) for case, lookup in untimed if selection.bears_on_it(case, lookup)]
    yield from about(places, "a document with no index time, so the cutoff is only the source's word")


@check(
    "evidence-empty",
    severity="warning",
    scope=CheckScope.RECORD,
    order=20,
    clause="a search found nothing for {cases}",
)
def empty_lookups(selection: Selection) -> Iterator[Observation]:
    """A search found nothing, and no later try did before a run started."""
    yield from about(_with_status(selection, "empty"), "a search that found nothing")


@check(
    "evidence-degraded",
    severity="warning",
    scope=CheckScope.RECORD,
    order=30,
    clause="a search was degraded for {cases}",
)
def degraded_lookups(selection: Selection) -> Iterator[Observation]:
    """A search's reply could not be read whole, and no later try fixed that before a run started."""
    yield from about(_with_status(selection, "degraded"), "a degraded search")


@check(
    "evidence-failed",
    severity="warning",
    scope=CheckScope.RECORD,
    order=40,
    clause="a search failed for {cases}",
)
def failed_lookups(selection: Selection) -> Iterator[Observation]:
    """A search failed, and no later try fixed that before a run started."""
    yield from about(_with_status(selection, "failed"), "a failed search")


def _with_status(selection: Selection, status: str) -> list[tuple[Case, int]]:
    places = []
    for case, lookup in selection.lookups:
        if lookup.status != status or _was_replaced_in_time(case, lookup) or _is_for_another_kind(case, lookup):
            continue
        if selection.bears_on_it(case, lookup):
            places.append((case, lookup.seq))
    return places


def _is_for_another_kind(case: Case, lookup: SavedLookup) -> bool:
    """A set with news and series tries each of a case's queries in both, and it need only be found in one."""
    if lookup.status != "empty" or lookup.is_own:
        return False
    return any(other.query == lookup.query and other.has_documents for other in case.briefed(lookup.set))


def _was_replaced_in_time(case: Case, lookup: SavedLookup) -> bool:
    """Return whether the lookup was repeated, for the last time, before any run started on the case's split."""
    latest = case.standing_lookup(lookup.set, lookup.kind, lookup.query)
    if latest is None or latest.seq <= lookup.seq:
        return False
    return case.split.first_run_at is None or latest.seq < case.split.first_run_at


# Evidence that differs


@check(
    "search-mismatch",
    severity="warning",
    order=220,
    clause="searches for {cases} had other settings than the run pinned",
)
def unpinned_settings(selection: Selection) -> Iterator[Observation]:
    """An agent was served a search with another source, k or recency than its run pinned.

    The source `saved:DIR` does that if its files were made with other settings, and so did the format-1 release for a
    repeated query.
    """
    for run in selection.runs:
        places = []
        for name, lookups in run.own_lookups.items():
            case = selection.state.cases[name]
            places += [(case, lookup.seq) for lookup in lookups if not _is_as_pinned(lookup, run)]
        problem = f"a search that was served to {run_label(run)} with another source, k or recency than that run pinned"
        yield from about(places, problem)


def _is_as_pinned(lookup: SavedLookup, run: RunOnSplit) -> bool:
    served = lookup.settings
    pinned = run.agent.sources.get(served.source_name, {})
    if served.source != pinned.get("source"):
        return False
    if lookup.kind != SEARCH_KIND:  # only a search has a k and a recency
        return True
    return served.k == pinned.get("k") and served.recency == pinned.get("recency")


@check("different-searches", severity="note", order=170, clause="the runs searched with different settings")
def different_searches(selection: Selection) -> Iterator[Observation]:
    """The runs' own searches differ in their source or settings.

    `compare` refuses runs whose briefs differ. Their own searches may differ on purpose, so this is only a note.
    """
    if reason := why_searches_differ(selection.ranked_runs):
        yield Observation(reason)


@check("mixed-corpora", severity="note", order=180, clause="the evidence mixes several corpora")
def sets_with_mixed_corpora(selection: Selection) -> Iterator[Observation]:
    """One evidence set holds searches of more than one corpus."""
    yield from mixed_corpora(lookup for case in selection.cases for lookup in case.lookups)


def mixed_corpora(lookups: Iterable[SavedLookup]) -> Iterator[Observation]:
    """Find the evidence sets in which lookups of one kind, in a source of one name, used more than one corpus."""
    first_uses: dict[tuple[str, str, str | None], dict[str, int]] = defaultdict(dict)  # by those, then by corpus
    for lookup in lookups:
        if lookup.settings.corpus is not None:
            first_uses[lookup.set, lookup.kind, lookup.settings.source_name].setdefault(
                lookup.settings.corpus, lookup.seq
            )
    for (name, _, _), corpora in first_uses.items():
        if len(corpora) > 1:
            hashes = some(f"{corpus:.12}" for corpus in corpora)
            message = f'the evidence set "{name}" mixes {len(corpora):,} corpora, whose hashes begin {hashes}'
            yield Observation(message, sorted(corpora.values())[1])
