"""Recording the plan's scores."""

from dataclasses import replace

from ledger.checks.registry import caveats
from ledger.checks.scores import capped_scores
from ledger.checks.selection import CheckContext, select_all
from ledger.kernel import events as ev
from ledger.kernel.replay import Replay
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import count
from ledger.results import Result
from ledger.scoring.kinds import Kind
from ledger.settings.study import ScoreSettings
from ledger.store.session import Session
from ledger.store.transaction import require_right
from ledger.store.workspace import Workspace
from ledger.study.replay import load_scorers
from ledger.verdict.pooling import PooledRun, method_of, needs_scorer, planned_score


def score(workspace: Workspace, settings: ScoreSettings) -> Result:
    with Session(workspace, scorers=load_scorers(workspace, settings.scorers)) as session:
        result = record_scores(session, session.verified())
    if skipped := result.counts["skipped"]:
        session.notes.info(f"Skipped {count(skipped, 'score')} already recorded and current.")
    return replace(result, notes=session.notes.texts())


def record_scores(session: Session, verified: Replay) -> Result:
    """Record the scores that are not current. The result has every score of the plan; its notes go to the session."""
    require_right(verified.state, session.key, ev.Scored)
    recorded, verified = add_missing_scores(session, verified)
    state = verified.state
    rows = []
    for run, kind in scores_due(state):
        row = planned_score(state, run, kind)
        method = method_of(state.metric(kind), state.plan.average_over)
        rows.append({**row, **method, "unclipped": PooledRun(state.runs[run.name], [run]).unclipped(state, kind)})
    found = caveats(select_all(CheckContext(state), state.plan.average_over))
    for caveat in found:
        if caveat["code"] == capped_scores.code:  # most often a bug in the user's own code, to be fixed now
            session.notes.warn(f"{caveat['message']}.")
    counts = {"recorded": recorded, "skipped": len(rows) - recorded}
    return Result(counts, details={**verified.head.to_dict(), "scores": rows, "caveats": found})


def scores_due(state: State) -> list[tuple[RunOnSplit, Kind]]:
    """Return the plan's scores: one for each ranked run and each kind of case in its split.

    Raise InputError if one needs a scorer that was not given.
    """
    due = [(run, kind) for run in state.runs_on_splits() if run.is_ranked for kind in run.split.kinds()]
    for _, kind in due:
        if state.metric(kind).function is None:
            raise needs_scorer(state.metric(kind))
    return due


def missing_scores(state: State, *, only_revealed: bool) -> list[tuple[RunOnSplit, Kind]]:
    missing = [(run, kind) for run, kind in scores_due(state) if not run.has_current_score(kind)]
    return [(run, kind) for run, kind in missing if run.split.first_reveal_at is not None or not only_revealed]


def add_missing_scores(session: Session, verified: Replay, *, only_revealed: bool = False) -> tuple[int, Replay]:
    """Return how many were recorded, and the replay with them."""
    if not missing_scores(verified.state, only_revealed=only_revealed):  # then it takes no write lock at all
        return 0, verified
    with session.verified_transaction(verified) as (tx, current):
        missing = missing_scores(tx.state, only_revealed=only_revealed)
        for run, kind in missing:
            tx.add(ev.Scored(**planned_score(tx.state, run, kind)))
        written = tx.head()
    return len(missing), session.verified_after(current, written)
