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
from ledger.verdict.pooling import method_of, needs_scorer, planned_score


def score(workspace: Workspace, settings: ScoreSettings) -> Result:
    with Session(workspace, scorers=load_scorers(workspace, settings.scorers)) as session:
        result = record_scores(session, session.verified())
    if skipped := result.counts["skipped"]:
        session.notes.info(f"Skipped {count(skipped, 'score')} already recorded and current.")
    return replace(result, notes=session.notes.texts())


def record_scores(session: Session, verified: Replay) -> Result:
    """Record the scores that are not current. The result has every score of the plan; its notes go to the session."""
    recorded = 0
    state = verified.state
    head = verified.head
    require_right(state, session.key, ev.Scored)
    if _missing_scores(state):  # else it takes no write lock at all
        with session.verified_transaction(verified) as (tx, _):
            for run, kind in _missing_scores(state):
                tx.add(ev.Scored(**planned_score(state, run, kind)))
                recorded += 1
            head = tx.head()
    rows = []
    for run, kind in scores_due(state):
        row = planned_score(state, run, kind)
        rows.append({**row, **method_of(state.metric(kind), state.plan.average_over)})
    found = caveats(select_all(CheckContext(state), state.plan.average_over))
    for caveat in found:
        if caveat["code"] == capped_scores.code:  # most often a bug in the user's own code, to be fixed now
            session.notes.warn(f"{caveat['message']}.")
    counts = {"recorded": recorded, "skipped": len(rows) - recorded}
    return Result(counts, details={**head.to_dict(), "scores": rows, "caveats": found})


def scores_due(state: State) -> list[tuple[RunOnSplit, Kind]]:
    """Return the plan's scores: one for each ranked run and each kind of case in its split.

    Raise InputError if one needs a scorer that was not given.
    """
    due = [(run, kind) for run in state.runs_on_splits() if run.is_ranked for kind in run.split.kinds()]
    for _, kind in due:
        if state.metric(kind).function is None:
            raise needs_scorer(state.metric(kind))
    return due


def _missing_scores(state: State) -> list[tuple[RunOnSplit, Kind]]:
    return [(run, kind) for run, kind in scores_due(state) if not run.has_current_score(kind)]
