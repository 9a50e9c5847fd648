"""Rules for the primary run and the primary analysis, which say beforehand what a study is about.

1. A split has one primary run, which is blind and is chosen before any reveal. See `cannot_be_primary`.
2. An analysis is registered while no outcome is known on any held-out split that its run has taken on. The same goes
   for each primary run that it would replace, or a round that is going badly could be shed.
3. It governs the held-out splits that it matches, also those declared later, but none that has a revealed outcome.
   There it replaces any earlier choice. It also replaces an earlier analysis of the same run.
4. Its run, in whichever version, is the primary run of each such split on which it is blind.
"""

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.rules.cases import require_run
from ledger.kernel.state import Analysis, Run, RunOnSplit, Split, State


def _has_known_outcomes(split: Split) -> bool:
    """A reveal in the split counts even if its case was then voided."""
    return split.given_away_count > 0 or split.first_reveal_at is not None


def cannot_be_primary(run: RunOnSplit, format: int = formats.NEWEST) -> Finding | None:
    """Return why a run cannot be nominated now, or None if it can. It can only take the place of an abandoned one."""
    split = run.split
    if split.primary is not None:
        is_replaceable = format >= formats.PRIMARY_REPLACED and split.runs[split.primary].is_abandoned
        if not is_replaceable or run.is_abandoned:
            return Finding(Code.RUN_CHANGED, f'"{split.primary}" is the primary run of "{split.name}".')
    if run.mode != "blind" or _has_known_outcomes(split):
        return Finding(Code.LATE_PREDICTION, f"{run} cannot be primary: that takes a blind run, before the reveal.")
    if split.primary is None and split.analysis is not None:
        return Finding(Code.RUN_CHANGED, f'"{split.analysis.run}" is registered as the primary run of "{split.name}".')
    return None


def nominated(state: State, seq: int, data: ev.Nominated, broken: list[Finding]) -> None:
    run = require_run(state, data.run, data.split)
    if finding := cannot_be_primary(run, state.format):
        raise RuleBroken(finding.code, finding.message)
    state.predictors.add(state.actor)
    run.split.primary = run.name
    run.nominated_at = seq


def registered(state: State, seq: int, data: ev.Registered, broken: list[Finding]) -> None:
    analysis = Analysis(seq, data.run, data.against, data.where or {}, data.split)
    if data.against == data.run:
        raise RuleBroken(Code.INVALID_VALUE, f'run "{data.run}" cannot be its own rival.')
    versions = state.runs[data.run].versions if data.run in state.runs else []
    for part in (part for version in versions for part in version.held_out()):
        if _has_known_outcomes(part.split):
            raise RuleBroken(Code.LATE_PREDICTION, f"outcomes are known for {part}, so it is too late to register it.")
    for split in state.held_out():
        if split.first_reveal_at is None and analysis.matches(split):
            _require_replaceable(state, split)

    state.predictors.add(state.actor)
    state.analyses.append(analysis)
    for split in state.held_out():
        if split.first_reveal_at is not None:
            continue
        if analysis.matches(split):
            split.analysis = analysis
            split.primary = None
            for version in versions:
                follow_analysis(version, split)
        elif split.analysis is not None and split.analysis.run == analysis.run:
            split.analysis = None
            split.primary = None


def _require_replaceable(state: State, split: Split) -> None:
    if split.primary is None or split.runs[split.primary].is_abandoned:
        return
    for part in state.runs[split.primary].held_out():
        if _has_known_outcomes(part.split):
            problem = f'outcomes are known for {part}, so it stays the primary run of "{split.name}" until the reveal.'
            raise RuleBroken(Code.LATE_PREDICTION, problem)


def follow_analysis(run: Run, split: Split) -> None:
    """Make the run the primary one of the split, if the split's analysis is about it (rule 4)."""
    part = split.runs.get(run.name)
    if part is None or part.mode != "blind" or split.analysis is None or not split.analysis.is_about(run):
        return
    if split.primary is None or split.runs[split.primary].is_abandoned:
        split.primary = run.name
        part.nominated_at = split.analysis.seq
