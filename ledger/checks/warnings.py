"""Warnings: what breaks no rule, but weakens a result.

Those that bear on how a score is to be read are in `caveats`, since every view shows them. The rest are here.

`--strict` fails on any. No claim reads them: where the same fact keeps a claim unproved, the claim checks it itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ledger.checks.caveats.cases import about
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, Run, SavedSearch, Split, State
from ledger.kernel.text import some
from ledger.scoring import baselines
from ledger.verdict.anchors import TrustedTime
from ledger.verdict.held_out import why_not_prospective
from ledger.verdict.reproduced import Reproduction

# These kinds of agent are given only their briefs or the ledger, by the run's own account. Others can read anything.
_CONFINED_AGENTS = ("openai", baselines.UNIFORM, baselines.BASE_RATE, baselines.MEAN)
_SANDBOXED_AGENTS = ("python", "command")  # if they have a bundle
_HOW_UNCONFINED = {
    "python": "ran the operator's own code",
    "command": "ran the operator's own program",
    "imported": "imported its predictions",
    baselines.COLUMN: "took its predictions from a column that the operator supplied",
}
_POOR_SEARCHES = {
    "empty": (Code.EVIDENCE_EMPTY, "a search that found nothing"),
    "degraded": (Code.EVIDENCE_DEGRADED, "a degraded search"),
    "failed": (Code.EVIDENCE_FAILED, "a failed search"),
}


def find_warnings(
    state: State,
    splits: Iterable[Split],
    runs: Iterable[str],
    times: Sequence[TrustedTime] = (),
    reproductions: Sequence[Reproduction] = (),
) -> list[Finding]:
    """Of these splits' cases and these runs. Only an auditor has the last two, from outside the ledger."""
    chosen = set(splits)
    seen_to_call_a_model = {each.run.name for each in reproductions if each.model_replies > 0}
    unvoided = [case for case in state.cases.values() if case.split in chosen and not case.is_voided]
    warnings = [
        *_poor_evidence(unvoided),
        *_no_resolves(unvoided),
        *_early_outcomes(unvoided),
        *_unsealed_outcomes([split for split in state.held_out() if split in chosen], times),
        *_stale_scores(unvoided),
    ]
    for name in runs:
        run = state.runs[name]
        if not run.is_training:
            has_a_model = run.name in seen_to_call_a_model or _says_that_it_has_a_model(run)
            warnings += [*_outside_information(run), *_knowledge_cutoff(run, has_a_model), *_unseen_citations(run)]
    return [*warnings, *_overrides(state)]


# Evidence


def _poor_evidence(unvoided: list[Case]) -> Iterator[Finding]:
    untimed = []
    by_status: dict[str, list[tuple[Case, int]]] = defaultdict(list)
    for case in unvoided:
        for search in case.searches:
            if search.lacks_index_time:
                untimed.append((case, search.seq))
            if search.status != "ok" and not _was_mended_in_time(case, search):
                by_status[search.status].append((case, search.seq))
    what = "a document with no index time, so the cutoff is only the source's word"
    yield from about(Code.NO_INDEX_TIME, untimed, what)
    for status, (code, what) in _POOR_SEARCHES.items():
        yield from about(code, by_status[status], what)


def _was_mended_in_time(case: Case, search: SavedSearch) -> bool:
    """Whether the search was repeated, for the last time, before any run started on the case's split."""
    latest = case.search(search.set, search.query)
    if latest is None or latest.seq <= search.seq:
        return False
    return case.split.first_run_at is None or latest.seq < case.split.first_run_at


# Cases


def _no_resolves(unvoided: list[Case]) -> Iterator[Finding]:
    places = [(case, case.declared_at) for case in unvoided if case.spec.resolves is None]
    return about(Code.NO_RESOLVES, places, "no `resolves`, so the cutoff may follow the event")


# Outcomes


def _early_outcomes(unvoided: list[Case]) -> Iterator[Finding]:
    places = []
    for case in unvoided:
        if case.outcomes:
            latest = case.outcomes[-1]
            if latest.resolved_on is not None and latest.resolved_on <= case.spec.cutoff:
                places.append((case, latest.seq))
    return about(Code.EARLY_OUTCOME, places, "an outcome that resolved on or before the cutoff")


def _unsealed_outcomes(held_out: list[Split], times: Sequence[TrustedTime]) -> Iterator[Finding]:
    places = []
    for split in held_out:
        # Seals matter only for blind runs, and not for one that is known to be earlier than the outcomes.
        if all(why_not_prospective(run, times) is None for run in split.blind_runs()):
            continue
        for case in split.cases:
            has_outcome = case.was_sealed or case.is_revealed
            if has_outcome and not case.is_voided and not case.was_sealed_before_any_run:
                places.append((case, case.sealed_at if case.was_sealed else case.revealed_at))
    return about(Code.UNSEALED_OUTCOME, places, "an outcome that was not sealed before the first run")


def _stale_scores(unvoided: list[Case]) -> Iterator[Finding]:
    last_correction: dict[Split, int] = {}
    for case in unvoided:
        if len(case.outcomes) > 1:
            seq = case.outcomes[-1].seq
            last_correction[case.split] = max(seq, last_correction.get(case.split, seq))
    for split, last in last_correction.items():
        if stale := [seq for seq in split.score_events if seq < last]:
            message = f'a correction in "{split.name}" outdated the scores at events {", ".join(map(str, stale[:20]))}'
            if len(stale) > 20:
                message += ", …"
            yield Finding(Code.STALE_SCORE, message, stale[0])


# Runs


def _first_start(run: Run) -> int:
    return min(on_split.started_at for on_split in run.splits.values())


def _outside_information(run: Run) -> Iterator[Finding]:
    agent = run.agent
    if agent.mounts:
        how = f"could read {some(mount.path for mount in agent.mounts)}, which the ledger does not store"
    elif agent.kind in _CONFINED_AGENTS or (agent.bundle is not None and agent.kind in _SANDBOXED_AGENTS):
        return
    else:
        how = _HOW_UNCONFINED.get(agent.kind, "has an agent of an unknown kind")
    message = f'run "{run.name}" {how}, so it could know more than its briefs'
    yield Finding(Code.OUTSIDE_INFORMATION, message, _first_start(run))


def _says_that_it_has_a_model(run: Run) -> bool:
    """Other agents draw `outside-information`, which covers that."""
    if run.agent.bundle is None:
        return run.agent.kind == "openai"
    return any(on_split.names_a_model for on_split in run.splits.values())


def _knowledge_cutoff(run: Run, has_a_model: bool) -> Iterator[Finding]:
    known_until = run.agent.knowledge_cutoff
    started_at = _first_start(run)
    if known_until is None:
        if has_a_model:
            message = f'run "{run.name}" does not give its model\'s knowledge cutoff'
            yield Finding(Code.KNOWLEDGE_CUTOFF, message, started_at)
        return
    places = []
    for on_split in run.splits.values():
        for case in on_split.split.cases:
            was_due = case.spec.resolves is not None and case.spec.resolves <= known_until
            if not case.is_voided and (was_due or case.latest_known_day <= known_until):
                places.append((case, started_at))
    yield from about(Code.KNOWLEDGE_CUTOFF, places, f'an event that the model of "{run.name}" may know ({known_until})')


def _unseen_citations(run: Run) -> Iterator[Finding]:
    places = []
    for on_split in run.splits.values():
        if on_split.citing_unseen:
            cases = [case for case in on_split.split.cases if case.id in on_split.citing_unseen]
            places += [(case, on_split.predicted_at[case.id]) for case in cases]
    return about(Code.UNSEEN_CITATION, places, f'a citation by "{run.name}" of a document that it was not shown')


# The study


def _overrides(state: State) -> Iterator[Finding]:
    for seq, data in state.overrides.items():
        message = f"the custodian revealed on a history that had lost an earlier reveal: {data.reason:.300}"
        yield Finding(Code.CUSTODY_OVERRIDDEN, message, seq)
