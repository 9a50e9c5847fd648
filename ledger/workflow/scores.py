"""Recording the plan's scores."""

from collections.abc import Sequence
from typing import Any

from ledger.core import events as ev
from ledger.core import scoring
from ledger.core.state import State, Stint
from ledger.errors import InputError, count, some
from ledger.workflow import code
from ledger.workflow.cautions import capped
from ledger.workflow.result import Result, counting
from ledger.workflow.session import Session
from ledger.workflow.site import Site
from ledger.workflow.verifier import load_scorers


def planned(state: State, stint: Stint, kind: ev.Kind) -> dict[str, Any] | None:
    """The data of `score.computed` as it would be now, or None without the custom metric's code."""
    metric = scoring.metric_for(state, kind)
    if metric.function is None:
        return None
    names = {"run": stint.run.name, "split": stint.split.name, "kind": kind, "mode": stint.mode}
    return names | scoring.summary(scoring.marks(stint, kind, metric), metric, state.plan.average_over)


def needs_scorer(state: State) -> InputError:
    name = state.plan.custom and state.plan.custom.name
    return InputError(f"custom cases are scored by the user's own function. Pass --scorer FILE.py:{name}.")


def left_out(state: State) -> list[str]:
    stints = [stint for stint in state.stints() if stint.mode != "training"]
    reasons = {"still open": [s for s in stints if not s.closed], "abandoned": [s for s in stints if s.abandoned]}
    return [
        f"Left out, as {why}: {some(dict.fromkeys(stint.run.name for stint in found))}."
        for why, found in reasons.items()
        if found
    ]


def score(site: Site, scorers: Sequence[code.Spec]) -> Result:
    result, rows = counting("recorded", "skipped"), []
    with Session(site, scorers=load_scorers(site, scorers)) as session, session.locked():
        state = session.verified().state
        with session.writing(state) as tx:
            tx.require(ev.Scored)
            for stint in state.stints():
                for kind in stint.split.kinds() if stint.ranked else ():
                    if (row := planned(state, stint, kind)) is None:
                        raise needs_scorer(state)
                    rows.append(row)
                    result.counts["skipped" if stint.current(kind) else "recorded"] += 1
                    if not stint.current(kind):
                        tx.add(ev.Scored, **row)
    result.details["scores"] = rows
    result.notes += left_out(state) + [f"Warning: {found.message}." for found in capped(state)]
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'score')} already recorded and current.")
    return result
