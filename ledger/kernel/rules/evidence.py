"""Rules for saved searches."""

from functools import lru_cache

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.rules.cases import require_case
from ledger.kernel.rules.runs import flag_if_closed, require_run
from ledger.kernel.state import Case, SavedSearch, SearchSettings, State, is_late

_shared_settings = lru_cache(maxsize=64)(SearchSettings)  # most searches have the same, and one copy saves memory


def already_saved(case: Case, search: SavedSearch) -> Finding:
    message = f'set "{search.set}" saved this search for "{case.id}" at event {search.seq}.'
    return Finding(Code.EVIDENCE_REPLACED, message)


def fetched(state: State, seq: int, data: ev.Fetched, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    cutoff = case.spec.cutoff
    if data.as_of != cutoff:  # an earlier day too: a case's searches are all as of its cutoff
        message = f'"{case.id}" has cutoff {cutoff}, but was searched as of {data.as_of}.'
        broken.append(Finding(Code.LATE_EVIDENCE, message))

    ids = []
    times = []
    for document in data.documents:
        ids.append(document["id"])
        if document["indexed_at"] is not None:
            times.append(document["indexed_at"])
    if times and is_late(max(times), cutoff):
        message = f'"{case.id}" has cutoff {cutoff}, but is shown a document indexed at {max(times)}.'
        broken.append(Finding(Code.LATE_EVIDENCE, message))
    if not _status_fits(data):
        broken.append(Finding(Code.INVALID_VALUE, f'a search for "{case.id}" is {data.status}, unlike its documents.'))
    is_own = data.run is not None
    earlier = case.search(data.set, data.query) if case.searches else None
    if earlier is not None and earlier.is_final:
        # An agent's own search replaces nothing. Nor does a fetch, if only agents had asked.
        is_apart = state.format >= formats.OWN_SEARCHES_APART and (is_own or earlier.is_own)
        if not is_apart:
            broken.append(already_saved(case, earlier))

    lacks_index_time = len(times) < len(ids)
    kept = data if state.detail else None
    settings = _shared_settings(data.source, data.corpus, data.k, data.recency, data.live)
    search = SavedSearch(
        seq, data.set, data.query, settings, is_own, data.status, "\0".join(ids), data.texts, lacks_index_time, kept
    )
    case.searches += (search,)
    if data.run is not None:
        run = require_run(state, data.run, case.split.name)
        flag_if_closed(run, broken)
        run.own_searches.setdefault(case.id, []).append(search)
        if data.set != run.evidence:
            broken.append(Finding(Code.RUN_CHANGED, f'{run} does not use the evidence set "{data.set}".'))


def _status_fits(data: ev.Fetched) -> bool:
    if data.documents:
        return data.texts is not None and data.status in ("ok", "degraded")
    return data.texts is None and data.status in ("empty", "degraded", "failed")


def reused(state: State, seq: int, data: ev.Reused, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    run = require_run(state, data.run, case.split.name)
    flag_if_closed(run, broken)
    if data.search is None:
        search = case.search(run.evidence, data.query)
    else:
        search = next((each for each in case.searches if each.seq == data.search), None)
    if search is None or search.set != run.evidence or search.query != data.query:
        raise RuleBroken(Code.INVALID_VALUE, f'no search for "{data.query}" is saved for "{case.id}".')
    run.own_searches.setdefault(case.id, []).append(search)
