"""`ledger apply`: what was done, and then what there is to look at. One replay serves the boards and the verdict."""

from collections.abc import Iterator

from ledger.checks.verification import RegisteredChecks
from ledger.kernel.replay import Replay
from ledger.kernel.state import Split, State, Where
from ledger.results import Notes, Result
from ledger.settings.study import ApplySettings
from ledger.settings.views import CompareSettings
from ledger.store.workspace import Workspace
from ledger.study.apply.procedure import applying
from ledger.verdict import verifier
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import runs_on
from ledger.verdict.trust import read_trust
from ledger.views.compare import Comparison, comparison


def apply(workspace: Workspace, settings: ApplySettings) -> Result:
    with applying(workspace, settings) as applied:
        replay = applied.replay
        leaderboards = [] if replay is None else list(_leaderboards(replay, with_tuning=not settings.reveal))
        verification = None
        if replay is not None and settings.reveal:
            policy = Policy()
            judged = verifier.judge(replay, policy, read_trust(policy), RegisteredChecks(), lambda _: replay)
            verification = judged.verification.to_dict()
    costs = [step["cost"] for step in applied.steps]
    known = round(sum(cost for cost in costs if cost is not None), 10)
    details = {
        "ledger": str(workspace.path),
        "dry_run": settings.dry_run,
        "steps": applied.steps,
        "runs": applied.versions,
        "cost": known,
        "unpriced": [step["about"] for step in applied.steps if step["cost"] is None],
        "leaderboards": leaderboards,
        "verification": verification,
    }
    counts = {"changes": len(applied.steps), "requests": sum(step["requests"] for step in applied.steps)}
    return Result(counts, details=details, notes=applied.notes.texts())


def _leaderboards(replay: Replay, *, with_tuning: bool) -> Iterator[Comparison]:
    """Yield a board for each revealed train or dev split, and then for the held-out ones, on the registered cases."""
    state = replay.state
    revealed = [
        split for split in state.splits.values() if split.first_reveal_at is not None and runs_on(state, [split])
    ]
    held_out = [split for split in revealed if split.role == "held-out"]
    pools = [[split] for split in revealed if split not in held_out and with_tuning]
    for analysis in dict.fromkeys(split.analysis for split in held_out):
        splits = [split for split in held_out if split.analysis is analysis]
        pools += [splits] if runs_on(state, splits) else [[split] for split in splits]

    for splits in pools:
        where = _registered_subset(state, splits)
        scored = [case for split in splits for case in split.selected(where) if case.counted_outcome() is not None]
        for kind in sorted({case.kind.name for case in scored}):
            names = [split.name for split in splits]
            settings = CompareSettings(split=names, kind=kind, where=where, different_evidence=True)
            yield comparison(replay, settings, Notes())


def _registered_subset(state: State, splits: list[Split]) -> Where:
    """Tuning aims at the cases of the latest analysis too. A value that no case here has is left out."""
    analysis = splits[0].analysis
    if splits[0].role != "held-out" and state.analyses:
        analysis = state.analyses[-1]
    if analysis is None:
        return {}
    cases = [case for split in splits for case in split.selected(analysis.where)]
    found = {tag: sorted({str(case.own_tag(tag)) for case in cases}) for tag in analysis.where}
    return found if cases else {}
