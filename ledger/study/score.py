"""Recording the plan's scores, recomputing any, and comparing runs."""

from collections.abc import Sequence
from dataclasses import replace

from ledger.checks.caveats import Caveats
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.replay import Replay
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import count
from ledger.results import Result
from ledger.scoring.kinds import Kind
from ledger.store.session import Session
from ledger.store.transaction import require_right
from ledger.store.workspace import Workspace
from ledger.study.verify import load_scorers, notes_on_the_file, sound_replay
from ledger.usercode.loading import Spec
from ledger.verdict.pooling import needs_scorer
from ledger.views.compare import CompareOptions, Comparison, comparison
from ledger.views.replay import Recomputed, ReplayOptions, recompute
from ledger.views.selection import method_of, planned_score, shown_apart


def score(workspace: Workspace, scorers: Sequence[Spec]) -> Result:
    with Session(workspace, scorers=load_scorers(workspace, scorers)) as session:
        result = record_scores(session, session.verified())
    if skipped := result.counts["skipped"]:
        session.notes.info(f"Skipped {count(skipped, 'score')} already recorded and current.")
    return replace(result, notes=session.notes.texts())


def record_scores(session: Session, verified: Replay) -> Result:
    """Those that are not current. The result has every score of the plan, and its notes go to the session."""
    recorded = 0
    state = verified.state
    head = verified.head
    require_right(state, session.key, ev.Scored)
    if _lacking_scores(state):  # else it takes no write lock at all
        with session.verified_transaction(verified) as (tx, _):
            for run, kind in _lacking_scores(state):
                tx.add(ev.Scored(**planned_score(state, run, kind)))
                recorded += 1
            head = tx.head()
    rows = []
    for run, kind in scores_due(state):
        row = planned_score(state, run, kind)
        rows.append({**row, **method_of(state.metric(kind), state.plan.average_over)})
    caveats = Caveats(state).listed(shown_apart(state, state.plan.average_over))
    for caveat in caveats:
        if caveat["code"] == Code.CAPPED_SCORE:  # most often a fault in the user's own code, to be mended now
            session.notes.warn(f"{caveat['message']}.")
    counts = {"recorded": recorded, "skipped": len(rows) - recorded}
    return Result(counts, details={**head.to_dict(), "scores": rows, "caveats": caveats})


def scores_due(state: State) -> list[tuple[RunOnSplit, Kind]]:
    """The plan has a score for each ranked run, and each kind of case in its split. Raises if one needs a scorer."""
    due = [(run, kind) for run in state.runs_on_splits() if run.is_ranked for kind in run.split.kinds()]
    for _, kind in due:
        if state.metric(kind).function is None:
            raise needs_scorer(state.metric(kind))
    return due


def _lacking_scores(state: State) -> list[tuple[RunOnSplit, Kind]]:
    return [(run, kind) for run, kind in scores_due(state) if not run.has_current_score(kind)]


def replay(workspace: Workspace, options: ReplayOptions, *, at: int | None, scorers: Sequence[Spec]) -> Recomputed:
    with sound_replay(workspace, scorers, until=at) as replayed:
        notes = notes_on_the_file(replayed)
        head = replayed.head
        if at is not None and at < replayed.head.size - 1:
            head = replayed.head_at(at + 1)
            later = count(replayed.head.size - 1 - at, "later event")
            notes.info(f"This is as of event {at}. It leaves out {later}, which may void or correct these cases.")
        return recompute(replayed.state, head, options, notes)


def compare(workspace: Workspace, options: CompareOptions, scorers: Sequence[Spec]) -> Comparison:
    with sound_replay(workspace, scorers) as replayed:
        return comparison(replayed, options, notes_on_the_file(replayed))
