"""The verdict's first question, could it have known?, as far as it rests on recorded facts.

The patterns by which cases or an agent's files give outcomes away are heuristics, so they are in `checks/`. Pass these
functions the members of any `mean:` run too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import cases_with, listed
from ledger.verdict.pooling import run_label


def unblinded_runs(runs: Sequence[RunOnSplit]) -> Iterator[Finding]:
    if unblinded := [run for run in runs if run.mode == "unblinded"]:
        message = f"unblinded, and so free to know the outcomes: {listed(run_label(run) for run in unblinded)}"
        yield Finding(Code.UNBLINDED_RUN, message, unblinded[0].started_at)


def late_forecasts(state: State, runs: Sequence[RunOnSplit]) -> Iterator[Finding]:
    by_run: dict[str, dict[str, int]] = defaultdict(dict)
    for run in runs:
        by_run[run.name] |= {case: run.predicted_at[case] for case in run.made_late if not state.cases[case].is_voided}
    for name, places in by_run.items():
        yield from _about(Code.LATE_FORECAST, places, f'a forecast by "{name}" that was made after the cutoff day')


def browsing_models(state: State, runs: Sequence[RunOnSplit]) -> Iterator[Finding]:
    """Those replies were not used. But a resume asks again, and a reply need not show that its model browsed."""
    for name in dict.fromkeys(run.name for run in runs):
        places = {case: seq for run in state.runs[name].splits.values() for case, seq in run.browsed_at.items()}
        problem = f'a reply for which the model of run "{name}" read the live web, as it may have for its other answers'
        yield from _about(Code.MODEL_BROWSED, places, problem)


def _about(code: Code, events_by_case: dict[str, int], problem: str) -> Iterator[Finding]:
    if ids := list(events_by_case):
        yield Finding(code, cases_with(ids, problem), events_by_case[ids[0]], ids[0], cases=ids)
