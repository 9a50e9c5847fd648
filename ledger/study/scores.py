"""Recording the plan's scores, recomputing any, and comparing runs."""

from collections.abc import Sequence

from ledger.analysis.compare import CompareOptions, Comparison, comparison
from ledger.analysis.recompute import Recomputed, ReplayOptions, recompute
from ledger.analysis.selection import needs_scorer, note_left_out, planned_score
from ledger.core import events as ev
from ledger.results import Result, zero_counts
from ledger.running.code import Spec
from ledger.study.checking import load_scorers, sound_replay
from ledger.text import count
from ledger.verify.warnings import capped_scores
from ledger.writer.session import Session
from ledger.writer.workspace import Workspace


def score(workspace: Workspace, scorers: Sequence[Spec]) -> Result:
    counts = zero_counts("recorded", "skipped")
    rows = []
    with Session(workspace, scorers=load_scorers(workspace, scorers)) as session, session.locked():
        state = session.verified().state
        with session.writing(state) as tx:
            tx.require(ev.Scored)
            for run in state.runs_on_splits():
                if not run.is_ranked:
                    continue
                for kind in run.split.kinds():
                    if state.metric(kind).function is None:
                        raise needs_scorer(state.metric(kind))
                    row = planned_score(state, run, kind)
                    rows.append(row)
                    if run.has_current_score(kind):
                        counts["skipped"] += 1
                    else:
                        tx.add(ev.Scored(**row))
                        counts["recorded"] += 1
    notes = session.notes
    note_left_out(state, notes)
    for finding in capped_scores(state):
        notes.warn(f"{finding.message}.")
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'score')} already recorded and current.")
    return Result(counts, details={"scores": rows}, notes=notes.texts())


def replay(workspace: Workspace, options: ReplayOptions, *, at: int | None, scorers: Sequence[Spec]) -> Recomputed:
    with sound_replay(workspace, scorers, until=at) as replayed:
        return recompute(replayed.state, options)


def compare(workspace: Workspace, options: CompareOptions, scorers: Sequence[Spec]) -> Comparison:
    with sound_replay(workspace, scorers, detail=True) as replayed:
        return comparison(replayed.state, options)
