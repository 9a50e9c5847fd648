"""Runs that have factors, or are later versions of other runs, with forecasts that a test chooses."""

from ledger.kernel.fields import AgentPins
from ledger.runner import recording
from ledger.store.index import Scope
from ledger.store.predictions import CheckedPrediction
from ledger.store.session import Session
from ledger.store.workspace import Workspace

IMPORTED = AgentPins(kind="imported", name="imported")


def record_run(study, name, forecasts, split="test", *, agent=IMPORTED, **request):
    """Record a closed run. `forecasts` are by case id, and `request` has other fields of `RunRequest`."""
    wanted = recording.RunRequest(name, agent, **request)
    with Session(Workspace(study.path), Scope(splits=[split])) as session, session.transaction() as tx:
        on = tx.state.splits[split]
        run = recording.begin(tx, wanted, on, recording.evaluation_mode(wanted, on))
        for case in on.cases:
            if case.id in forecasts:
                recording.commit(tx, run, case, CheckedPrediction(forecasts[case.id]))
        recording.close(tx, run)
