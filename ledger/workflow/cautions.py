"""Warnings: what breaks no rule, but weakens a result. Each covers all the cases that it concerns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from ledger.core import scoring
from ledger.core.state import Case, Run, State
from ledger.errors import Finding, count, some
from ledger.workflow.anchors import Outside
from ledger.workflow.claims import blind_stints, not_prospective
from ledger.workflow.duplicates import near_duplicates

MANY_RUNS = 5
_OPEN_KINDS = {
    "python": "ran the operator's own code",
    "command": "ran the operator's own program",
    "imported": "imported its predictions",
    "column": "took its predictions from a column that the operator supplied",
}
_CLOSED_KINDS = ("openai", "uniform", "base-rate", "mean")
_EVIDENCE = {
    "no-index-time": "a document with no index time, so the cutoff is only the source's word",
    "evidence-empty": "a search that found nothing",
    "evidence-degraded": "a degraded search",
    "evidence-failed": "a failed search",
}

_Hit = tuple[Case, int]  # a case, and the event to point at


def _about(code: str, hits: Sequence[_Hit], what: str) -> Iterator[Finding]:
    if hits:
        ids = list(dict.fromkeys(case.id for case, _ in hits))
        message = f"{count(len(ids), 'case')} with {what}: {some(ids[:3])}{', …' * (len(ids) > 3)}"
        yield Finding(code, message, hits[0][1], ids[0], "warning", ids)


def _warn(code: str, message: str, seq: int) -> Finding:
    return Finding(code, message, seq, severity="warning")


def cautions(state: State, outside: Outside) -> list[Finding]:
    live = [case for case in state.cases.values() if not case.voided]
    return [
        *_evidence(live),
        *_cases(state, live),
        *_outcomes(state, live, outside),
        *(found for run in state.runs.values() if not run.training for found in _run(run)),
        *_study(state),
        *capped(state),
    ]


def _evidence(live: list[Case]) -> Iterator[Finding]:
    hits: dict[str, list[_Hit]] = defaultdict(list)
    for case in live:
        for search in case.searches:
            if search.timeless:
                hits["no-index-time"].append((case, search.seq))
            if search.status != "ok":
                # A search that was mended before any run could see it did no harm.
                mended = case.search(search.set, search.query)
                starts = (stint.started for stint in case.split.stints.values())
                if mended is search or any(mended and start < mended.seq for start in starts):
                    hits[f"evidence-{search.status}"].append((case, search.seq))
    for code, what in _EVIDENCE.items():
        yield from _about(code, hits[code], what)


def _cases(state: State, live: list[Case]) -> Iterator[Finding]:
    undated = [(case, case.seq) for case in live if case.spec.resolves is None]
    yield from _about("no-resolves", undated, "no `resolves`, so the cutoff may follow the event")
    late = [(case, case.voided) for case in state.cases.values() if case.voided and case.voided_late]
    yield from _about("late-void", late, "a void after the split's first run")
    known = (case for case in state.cases.values() if case.outcomes or not case.voided)
    if len(state.splits) > 1 and (pairs := [pair for pair in near_duplicates(known) if _both_count(*pair)]):
        what = f'a near-duplicate question in another split (the first is like "{pairs[0][0].id}")'
        yield from _about("near-duplicate", [(case, case.seq) for _, case in pairs], what)


def _both_count(one: Case, other: Case) -> bool:
    """A void does not take back an outcome that was revealed while its twin's was not."""
    voided, twin = (one, other) if one.voided else (other, one)
    return not twin.voided and (not voided.voided or not 0 < twin.revealed < voided.revealed)


def _event_day(case: Case) -> str:
    return (case.outcomes and case.outcomes[-1].resolved_on) or case.spec.resolves or case.spec.cutoff


def _outcomes(state: State, live: list[Case], outside: Outside) -> Iterator[Finding]:
    resolved = [case for case in live if case.outcomes]
    early = [(c, c.outcomes[-1].seq) for c in resolved if (c.outcomes[-1].resolved_on or "9") <= c.spec.cutoff]
    yield from _about("early-outcome", early, "an outcome that resolved on or before the cutoff")

    first = min((case.spec.cutoff for case in live if case.split.role == "held-out"), default="9")
    began = min((stint.started for stint in state.stints()), default=inf)
    used = [c for c in state.cases.values() if c.split.role == "train" and c.outcomes and not 0 < c.voided < began]
    future = [(case, case.revealed) for case in used if _event_day(case) > first]
    yield from _about("late-training-outcome", future, f"a training outcome after the held-out cutoff {first}")

    unsealed = [
        (case, case.sealed or case.revealed)
        for split in state.held_out()
        if any(not_prospective(stint, outside) for stint in blind_stints(split))
        for case in split.cases
        if not case.voided and (case.sealed > split.first_run or (case.outcomes and not case.sealed))
    ]
    yield from _about("unsealed-outcome", unsealed, "an outcome that was not sealed before the first run")

    corrected = [(case, case.outcomes[-1].seq) for case in resolved if len(case.outcomes) > 1]
    yield from _about("corrected-outcome", corrected, "a corrected outcome")
    for split, last in {case.split: seq for case, seq in sorted(corrected, key=lambda hit: hit[1])}.items():
        if stale := [seq for seq in split.scores if seq < last]:
            where = ", ".join(map(str, stale[:20])) + ", …" * (len(stale) > 20)
            yield _warn(
                "stale-score", f'a correction in "{split.name}" outdated the scores at events {where}', stale[0]
            )


def _run(run: Run) -> Iterator[Finding]:
    agent, stints = run.agent, list(run.stints.values())
    started, known = stints[0].started, agent.knowledge_cutoff
    if agent.kind not in _CLOSED_KINDS:
        how = _OPEN_KINDS.get(agent.kind, "has an agent of an unknown kind")
        yield _warn("outside-information", f'run "{run.name}" {how}, so it could know more than its briefs', started)
    if agent.kind == "openai" and known is None:
        yield _warn("knowledge-cutoff", f'run "{run.name}" does not give its model\'s knowledge cutoff', started)
    if known:
        cases = (case for stint in stints for case in stint.split.cases if not case.voided)
        seen = [(case, started) for case in cases if known >= min(_event_day(case), case.spec.resolves or "9")]
        yield from _about("knowledge-cutoff", seen, f'an event that the model of "{run.name}" may know ({known})')
    unseen = [
        (case, stint.answers[case.id][0])
        for stint in stints
        if (names := set(stint.unseen))
        for case in stint.split.cases
        if case.id in names
    ]
    yield from _about("unseen-citation", unseen, f'a citation by "{run.name}" of a document that it was not shown')


def _study(state: State) -> Iterator[Finding]:
    for split in state.held_out():
        if len(split.stints) >= MANY_RUNS:
            message = f'{len(split.stints)} runs took on "{split.name}", so the best of them is flattered by luck'
            yield _warn("many-runs", message, split.first_run)
    for seq, data in state.overrides:
        message = f"the custodian revealed on a history that had lost an earlier reveal: {data.reason:.300}"
        yield _warn("custody-overridden", message, seq)


def capped(state: State) -> Iterator[Finding]:
    """The operator chose the worst score, and a low one hides bad answers."""
    if not state.scorer(state.plan.custom):
        return
    metric = scoring.metric_for(state, "custom")
    hits = [
        (mark.case, stint.answers[mark.case.id][0])
        for stint in state.stints()
        if stint.ranked
        for mark in scoring.marks(stint, "custom", metric)
        if mark.status == "answered" and mark.score == metric.worst
    ]
    yield from _about(
        "capped-score", hits, f"an answer that the metric failed on, or scored at the cap of {metric.worst:g}"
    )
