"""Whether runs had the same evidence, so that it is fair to compare them. The gate decides by these rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ledger.kernel import formats
from ledger.kernel.fields import SEARCH_KIND
from ledger.kernel.state import Case, LookupSettings, RunOnSplit, SavedLookup, Split
from ledger.kernel.text import listed
from ledger.verdict.pooling import PooledRun, run_label

# Saved evidence, in briefs


def differing_evidence(runs: Sequence[PooledRun]) -> list[str]:
    """Return the ids of the unvoided cases on which runs that read saved evidence got different briefs."""
    readers = [each for each in runs if each.run.evidence]
    if not readers:
        return []
    differing = []
    for split in readers[0].splits:
        distinct = _one_of_each_alike(split, [split.runs[reader.name] for reader in readers])
        for case in split.selected(readers[0].where):
            briefs = {_documents_briefed(run, case) for run in distinct}
            if len(briefs) > 1 and not case.is_voided:
                differing.append(case.id)
    return differing


def _one_of_each_alike(split: Split, runs: Sequence[RunOnSplit]) -> list[RunOnSplit]:
    """Runs that began after their set's last fetch all got the same briefs, so one of them can stand for the rest."""
    last_fetch: dict[str | None, int] = defaultdict(int)
    for case in split.cases:
        for lookup in case.lookups:
            if not lookup.is_own:
                last_fetch[lookup.set] = max(last_fetch[lookup.set], lookup.seq)
    one_by_set = {}
    others = []
    for run in runs:
        if run.format >= formats.BRIEFS_ONLY_FETCHED and run.started_at > last_fetch[run.evidence]:
            one_by_set[run.evidence] = run
        else:
            others.append(run)
    return [*one_by_set.values(), *others]


def _documents_briefed(run: RunOnSplit, case: Case) -> tuple[tuple[str, str | None], ...]:
    """Return the document ids and the hash of their texts, for each search in the brief that found any."""
    return tuple((search.joined_ids, search.texts) for search in run.briefed(case) if search.has_documents)


# The runs' own lookups

_Purpose = tuple[str, str | None]


def _purpose(lookup: SavedLookup) -> _Purpose:
    """Return a lookup's kind, and the run's name for its source. Only lookups with the same can be compared."""
    return lookup.kind, lookup.settings.source_name


def cases_with_a_failed_search(runs: Iterable[RunOnSplit]) -> list[str]:
    """Return the ids of the unvoided cases on which a run's own query failed or was degraded at its last try."""
    cases = []
    for run in runs:
        for case in run.split.cases:
            last_tries = {(_purpose(lookup), lookup.query): lookup for lookup in run.own_lookups.get(case.id, [])}
            if not case.is_voided and not all(lookup.is_final for lookup in last_tries.values()):
                cases.append(case.id)
    return list(dict.fromkeys(cases))


def why_searches_differ(runs: Sequence[RunOnSplit]) -> str | None:
    """Describe how runs on the same split searched with different settings, or return None."""
    differences = []
    for split in dict.fromkeys(run.split for run in runs):
        readers = [run for run in runs if run.split is split and run.evidence]
        if not _searched_alike(readers):
            for run in readers:
                described = [*_describe_settings(run), _describe_limit(run)]
                differences.append(f"{run_label(run)} ({'; '.join(described)})")
    if not differences:
        return None
    return f"these runs searched with different settings: {listed(differences)}"


def _searched_alike(runs: Sequence[RunOnSplit]) -> bool:
    """Compare source by source. Runs with the same sources are alike even if only one chose to use some of them."""
    searchers = [run for run in runs if run.own_lookups]
    if not searchers:
        return True
    if len({_describe_limit(run) for run in runs}) > 1:
        return False
    first_overall: dict[_Purpose, set[LookupSettings]] = {}
    first_on_case: dict[tuple[str, _Purpose], set[LookupSettings]] = {}
    for run in searchers:
        for purpose, used in _settings_by_purpose(_all_own_lookups(run)).items():
            if first_overall.setdefault(purpose, used) != used:
                return False
        # Runs that were resumed on another corpus can have used the same corpora, but for different cases.
        for case, lookups in run.own_lookups.items():
            for purpose, used in _settings_by_purpose(lookups).items():
                if first_on_case.setdefault((case, purpose), used) != used:
                    return False
    return True


def _all_own_lookups(run: RunOnSplit) -> list[SavedLookup]:
    return [lookup for lookups in run.own_lookups.values() for lookup in lookups]


def _settings_by_purpose(lookups: Iterable[SavedLookup]) -> dict[_Purpose, set[LookupSettings]]:
    by_purpose = defaultdict(set)
    for lookup in lookups:
        by_purpose[_purpose(lookup)].add(lookup.settings)
    return by_purpose


def _describe_limit(run: RunOnSplit) -> str:
    sources = run.agent.sources
    if not sources:
        return "no source to search"
    assert run.agent.settings, "they hold its sources"
    most = run.agent.settings["search"].get("most")
    limit = "any number a case" if most is None else f"up to {most} a case"
    return limit if None in sources else f"{limit}, in {' and '.join(map(str, sources))}"


def _describe_settings(run: RunOnSplit) -> list[str]:
    descriptions = []
    for kind, settings in {(lookup.kind, lookup.settings) for lookup in _all_own_lookups(run)}:
        parts = [settings.source if settings.corpus is None else f"{settings.source} {settings.corpus:.12}"]
        parts.append(f"k {settings.k}" if kind == SEARCH_KIND else kind)
        if settings.recency is not None:
            parts.append(f"recency {settings.recency}")
        if settings.live:
            parts.append("live")
        descriptions.append(", ".join(parts))
    return sorted(descriptions)[:3]
