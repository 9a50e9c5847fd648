"""What `apply` did or would do, and its leaderboards and verdict, as text."""

from collections.abc import Mapping
from typing import Any

from ledger.kernel.text import count, some
from ledger.views.labels import dollars
from ledger_cli import boards, verdicts
from ledger_cli.output import cell, line, notes, table


def applied(found: Mapping[str, Any]) -> None:
    if not found["steps"]:
        line(f"Nothing to do: {cell(found['ledger'])} is up to date.")
    elif found["dry_run"]:
        _dry_run(found)
    else:
        cost = f", for {dollars(found['cost'])}" if found["cost"] else ""
        line(f"Took {count(len(found['steps']), 'step')} on {cell(found['ledger'])}{cost}.")
    for board in found["leaderboards"]:
        line()
        boards.comparison(board)
        notes(board["notes"])
    if found["verification"] is not None:
        line()
        verdicts.verification(found["verification"], details=False)


def _dry_run(found: Mapping[str, Any]) -> None:
    from ledger.study.apply.steps import describe_step

    rows = []
    for step in found["steps"]:
        cost = "unknown" if step["cost"] is None else dollars(step["cost"])
        rows.append([step["requests"] or None, cost if step["cost"] != 0 else None, describe_step(step)])
    table(["requests", "estimate", "step"], rows)
    total = f"A dry run: this would make {count(found['requests'], 'request')}"
    if found["cost"]:
        total += f", for about {dollars(found['cost'])}"
    line(f"\n{total}, not counting repairs, retries and agents' own searches. Nothing was written or sent.")
    if any("may_reuse" in step["counts"] for step in found["steps"]):
        line("A run that may reuse replies pays only for the requests that differ, so it can cost much less.")
    if found["unpriced"]:
        line(f"What {cell(some(found['unpriced']))} would cost is not known.")
