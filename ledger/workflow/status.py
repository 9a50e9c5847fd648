"""Where a study stands, and what to do next."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ledger.core.state import Split, State
from ledger.workflow.replay import Replay


def status(replay: Replay) -> dict[str, Any]:
    state, created = replay.state, replay.state.created
    return {
        "origin": created.origin,
        "size": replay.head.size,
        "plan": asdict(state.plan),
        "creator": created.creator,
        "custodian": created.custodian,
        "granted": sorted(state.granted),
        "forked_from": created.forked_from and asdict(created.forked_from),
        "splits": [_split(split) for split in state.splits.values()],
        "runs": [
            {
                "run": stint.run.name,
                "split": stint.split.name,
                "mode": stint.mode,
                "state": stint.progress,
                "primary": bool(stint.nominated),
                "predicted": len(stint.answers),
                "failed": stint.failed,
            }
            for stint in state.stints()
        ],
        "next": next(_steps(state)),
    }


def _split(split: Split) -> dict[str, Any]:
    return {
        "split": split.name,
        "role": split.role,
        "declared": len(split.cases),
        "voided": sum(bool(case.voided) for case in split.cases),
        "fetched": sum(any(search.settled for search in case.searches) for case in split.cases),
        "sealed": sum(bool(case.sealed) for case in split.cases),
        "revealed": sum(bool(case.outcomes) for case in split.cases),
    }


def _steps(state: State) -> Iterator[str]:
    """Everything left to do, the most pressing first."""
    if not state.cases:
        yield "ledger declare FILE"
    for stint in state.stints():
        if not stint.closed:
            run = shlex.quote(stint.run.name)
            again = "predict" if stint.run.agent.kind == "imported" else "run"
            yield (
                f"ledger close {run}"
                if stint.run.training
                else f"ledger {again} {run} ... again, or ledger close {run}"
            )
    for split in sorted(state.splits.values(), key=lambda split: split.role != "train"):
        flag = f"--split {shlex.quote(split.name)}"
        sealed = any(case.sealed and not case.outcomes for case in split.cases)
        if split.role != "train" and not split.stints:
            run = f"ledger run NAME --agent SPEC {flag}" + " --unblinded" * bool(split.exposed and split.role != "dev")
            fetched = any(case.searches for case in split.cases)
            yield run if fetched else f"ledger fetch --source SOURCE (if agents need evidence), then {run}"
        elif sealed or not split.first_reveal:
            yield f"ledger reveal {'' if sealed else 'FILE '}{flag}"
    for stint in state.stints():
        if stint.ranked and not all(map(stint.current, stint.split.kinds())):
            yield "ledger score" + (f" --scorer FILE.py:{state.plan.custom.name}" if state.plan.custom else "")
    yield "ledger verify"
