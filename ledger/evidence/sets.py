"""Checks and warnings about the evidence set that a command is going to use."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from ledger.checks.evidence import mixed_corpora
from ledger.kernel.errors import InputError
from ledger.kernel.log.reader import Store
from ledger.kernel.state import DEFAULT_SET, NO_EVIDENCE, Case, RunOnSplit, Split, State
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.store import index


def require_known_set(store: Store, name: str | None) -> None:
    """Raise InputError for an unknown set, since a mistyped name would give briefs with no documents."""
    if name in (None, DEFAULT_SET, NO_EVIDENCE):
        return
    known = index.evidence_sets(store)
    if name in known:
        return
    if close := get_close_matches(str(name), known, 1):
        choice = f"Pass --evidence {close[0]}"
    else:
        choice = f"Choose among {some([*known, NO_EVIDENCE], 20)}"
    raise InputError(f'there is no evidence set "{name}". {choice}, or fill it first with `ledger fetch --name`.')


def note_unused_sets(notes: Notes, split: Split, evidence: str | None) -> None:
    """Add a note if a run uses the default set, and only other sets were fetched."""
    fetched = sorted({lookup.set for case in split.cases for lookup in case.lookups if not lookup.is_own})
    if fetched and evidence == DEFAULT_SET and evidence not in fetched:
        notes.info(f"This run does not use the saved evidence in {some(fetched)}, which --evidence would choose.")


def warn_of_gaps(notes: Notes, cases: Sequence[Case], evidence: str, run: RunOnSplit | None = None) -> None:
    """Warn if any of these cases' briefs lacks a search or has a bad one. The cases must be of one split."""
    if evidence == NO_EVIDENCE:
        return
    cases_with: Counter[str] = Counter()
    has_been_fetched_since = False
    kinds = {lookup.kind for case in cases for lookup in case.briefed(evidence)}  # each is tried for every query
    for case in cases:
        searches = case.briefed(evidence) if run is None else run.briefed(case)
        if len(searches) < len(case.queries) * max(1, len(kinds)):
            cases_with["missing"] += 1
        for status in {search.status for search in searches}:
            cases_with[status] += 1
        if any(search not in searches for search in case.briefed(evidence)):
            has_been_fetched_since = True
    gaps = [
        f"{gap} for {count(cases_with[gap], 'case')}" for gap in ("missing", "failed", "degraded") if cases_with[gap]
    ]
    if not gaps:
        return
    message = f'evidence in the set "{evidence}" is {", ".join(gaps)} of "{cases[0].split.name}".'
    if has_been_fetched_since:
        message += " A run does not see what was fetched after it started: for that, use a new run name."
    elif cases_with["missing"] == len(cases):
        message += f" A new run that is meant to have none can say so with --evidence {NO_EVIDENCE}."
    notes.warn(message)


def warn_of_mixed_corpora(notes: Notes, state: State, evidence: str) -> None:
    """Warn if the set mixes corpora among the cases that the state has loaded, which include one of every split."""
    lookups = [lookup for case in state.cases.values() for lookup in case.lookups if lookup.set == evidence]
    for caveat in mixed_corpora(lookups):
        notes.warn(f"{caveat.message}. To use one corpus throughout, start a new set.")
