"""Rules for recorded lookups. They are the same for every kind of lookup, of which a search is one.

1. A lookup is as of its case's cutoff, and shows no document that became available after that day.
2. Its status fits its documents.
3. An evidence set fetches each kind and query once for a case. Only a failed or degraded lookup can be repeated.
   From format 2, an agent's own lookups do not count towards this.
4. An agent's own lookup belongs to an open run, and goes into that run's evidence set.
5. A reused lookup was saved for the same case, kind and query, in the evidence set of the run, which is open.
"""

import sys
from functools import lru_cache

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.fields import lookup_noun
from ledger.kernel.rules.cases import require_case, require_run
from ledger.kernel.rules.runs import flag_if_closed
from ledger.kernel.state import Case, LookupSettings, RunOnSplit, SavedLookup, State, is_late

_shared_settings = lru_cache(maxsize=64)(LookupSettings)  # most lookups have the same, and one copy saves memory


def already_saved(case: Case, lookup: SavedLookup) -> Finding:
    message = f'set "{lookup.set}" saved this {lookup_noun(lookup.kind)} for "{case.id}" at event {lookup.seq}.'
    return Finding(Code.EVIDENCE_REPLACED, message)


def fetched(state: State, seq: int, data: ev.Fetched, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    kind = data.kind
    cutoff = case.spec.cutoff
    if data.as_of != cutoff:  # an earlier day too: a case's lookups are all as of its cutoff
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
        message = f'a {lookup_noun(kind)} for "{case.id}" is {data.status}, unlike its documents.'
        broken.append(Finding(Code.INVALID_VALUE, message))
    is_own = data.run is not None
    earlier = case.standing_lookup(data.set, kind, data.query) if case.lookups else None
    if earlier is not None and earlier.is_final:
        # An agent's own lookup replaces nothing. Nor does a fetch, if only agents had asked before.
        is_separate = state.format >= formats.OWN_SEARCHES_APART and (is_own or earlier.is_own)
        if not is_separate:
            broken.append(already_saved(case, earlier))

    lookup = SavedLookup(
        seq=seq,
        set=data.set,
        kind=kind,
        query=data.query,
        settings=_shared_settings(data.source, data.corpus, data.k, data.recency, data.live, data.source_name),
        reading=sys.intern(str(data.meta["reading"])) if data.meta and "reading" in data.meta else None,
        is_own=is_own,
        status=data.status,
        joined_ids="\0".join(ids),
        texts=data.texts,
        lacks_index_time=len(times) < len(ids),
        data=data if state.detail else None,
    )
    case.lookups += (lookup,)
    if data.run is not None:
        run = require_run(state, data.run, case.split.name)
        flag_if_closed(run, broken)
        _note_served(state, run, case, lookup)
        if data.set != run.evidence:
            broken.append(Finding(Code.RUN_CHANGED, f'{run} does not use the evidence set "{data.set}".'))


def _status_fits(data: ev.Fetched) -> bool:
    if data.documents:
        return data.texts is not None and data.status in ("ok", "degraded")
    return data.texts is None and data.status in ("empty", "degraded", "failed")


def reused(state: State, seq: int, data: ev.Reused, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    run = require_run(state, data.run, case.split.name)
    run.writers.add(state.actor)
    flag_if_closed(run, broken)
    if data.search is None:
        lookup = case.standing_lookup(run.evidence, data.kind, data.query)
    else:
        lookup = next((each for each in case.lookups if each.seq == data.search), None)
    if lookup is None or not lookup.answers(run.evidence, data.kind, data.query):
        raise RuleBroken(
            Code.INVALID_VALUE, f'no {lookup_noun(data.kind)} for "{data.query}" is saved for "{case.id}".'
        )
    _note_served(state, run, case, lookup)


def _note_served(state: State, run: RunOnSplit, case: Case, lookup: SavedLookup) -> None:
    run.own_lookups.setdefault(case.id, []).append(lookup)
    if run.mode == "training":
        state.runs[run.name].served[lookup.seq] = case.id
