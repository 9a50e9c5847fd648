"""Caveats about evidence that differs where a reader would take it to be the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection, label
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import RunOnSplit, SavedSearch, SearchSettings, State
from ledger.kernel.text import listed, some


def mismatched(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    for run in shown.runs:
        places = []
        for name, searches in run.own_searches.items():
            places += [(state.cases[name], search.seq) for search in searches if not _is_as_pinned(search, run)]
        what = f"a search that was served to {label(run)} with another source, k or recency than that run pinned"
        yield from about(Code.SEARCH_MISMATCH, places, what)


def _pinned(run: RunOnSplit) -> dict[str, Any]:
    """Its settings for searching. A run that was given no source has none."""
    pinned = (run.agent.settings or {}).get("search")
    return pinned if isinstance(pinned, dict) else {}


def _is_as_pinned(search: SavedSearch, run: RunOnSplit) -> bool:
    pinned = _pinned(run)
    served = search.settings
    return (served.source, served.k, served.recency) == (pinned.get("source"), pinned.get("k"), pinned.get("recency"))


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


def differing(shown: ScoreSelection) -> Iterator[Finding]:
    """`compare` refuses runs whose briefs differ. Their own searches may differ on purpose, so this only says so."""
    differences = []
    for split in shown.scored_splits:
        readers = [run for run in shown.ranked_runs if run.split is split and run.evidence]
        if not _searched_alike(readers):
            for run in readers:
                described = [*_described(_own_settings(run)), _allowance(run)]
                differences.append(f"{label(run)} ({'; '.join(described)})")
    if differences:
        yield Finding(Code.DIFFERENT_SEARCHES, f"these runs searched with different settings: {listed(differences)}")


def _searched_alike(runs: Sequence[RunOnSplit]) -> bool:
    searchers = [run for run in runs if run.own_searches]
    if not searchers:
        return True
    if len({_allowance(run) for run in runs}) > 1 or len({_own_settings(run) for run in searchers}) > 1:
        return False
    # Runs that were resumed on another corpus can have used the same ones, but for different cases.
    first_used: dict[str, set[SearchSettings]] = {}
    for run in searchers:
        for case, searches in run.own_searches.items():
            used = {search.settings for search in searches}
            if first_used.setdefault(case, used) != used:
                return False
    return True


def cases_with_a_failed_search(runs: Iterable[RunOnSplit]) -> list[str]:
    """The unvoided cases for which a query of these runs' own failed or was degraded, at its last try."""
    cases = []
    for run in runs:
        for case in run.split.cases:
            last_tries = {search.query: search for search in run.own_searches.get(case.id, [])}
            if not case.is_voided and not all(search.is_final for search in last_tries.values()):
                cases.append(case.id)
    return list(dict.fromkeys(cases))


def _allowance(run: RunOnSplit) -> str:
    pinned = _pinned(run)
    if not pinned:
        return "no source to search"
    if pinned.get("most") is None:
        return "any number a case"
    return f"up to {pinned['most']} a case"


def _own_settings(run: RunOnSplit) -> frozenset[SearchSettings]:
    return frozenset(search.settings for searches in run.own_searches.values() for search in searches)


def _described(used: Iterable[SearchSettings]) -> list[str]:
    descriptions = []
    for settings in used:
        parts = [settings.source if settings.corpus is None else f"{settings.source} {settings.corpus:.12}"]
        parts.append(f"k {settings.k}")
        if settings.recency is not None:
            parts.append(f"recency {settings.recency}")
        if settings.live:
            parts.append("live")
        descriptions.append(", ".join(parts))
    return sorted(descriptions)[:3]
