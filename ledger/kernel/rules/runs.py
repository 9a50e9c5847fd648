"""Rules for runs and their predictions. The claims `order` and `accounting` rest on these and on `outcomes.py`.

1. A run starts once on each split that it covers, and the split has cases.
2. It keeps its agent and its evidence set on every split. An agent that it stores is the one that it pins.
3. It is either for training or for evaluation. A training run covers only train splits, and `trained_by` names one.
4. A blind run neither starts nor predicts while an unvoided case of its split is given away. Nor does it predict a
   voided case that is given away.
5. A prediction is valid for its kind of case. It is the run's last word on that case, except in training. A failure
   can be retried.
6. When a run closes, every case of its split has a prediction, a failure or a void, except in training. A closed run
   takes nothing more.
7. A later version of a run names the first one. While one version is on a held-out split, and is not abandoned there,
   no other starts on any.
8. A prediction reuses the model replies only of other runs on its split. A blind one reuses only blind runs.
9. In a run with a memory, a case starts from an empty one, or from what an earlier prediction of that run left. That
   prediction's cutoff is no later than its own, on whichever split. So no memory has ever seen a later cutoff.
"""

from dataclasses import fields
from operator import attrgetter

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.fields import AgentPins, differing_files
from ledger.kernel.rules.cases import require_case, require_run
from ledger.kernel.rules.primary import follow_analysis
from ledger.kernel.state import Case, MemoryStep, Run, RunOnSplit, State, is_late
from ledger.kernel.text import count, some
from ledger.scoring.kinds import KINDS
from ledger.scoring.kinds.base import is_probability

_PREDICTION_FIELDS = [kind.field for kind in KINDS.values()]
_annotations_of = attrgetter(
    "made_at", "confidence", "rationale", "rationale_blob", "cites", "model", "usage", "transcript"
)
_NO_ANNOTATIONS = _annotations_of(ev.Committed(case="", run=""))


def flag_if_closed(run: RunOnSplit, broken: list[Finding]) -> None:
    if run.closed_at is not None:
        broken.append(Finding(Code.RUN_CHANGED, f"{run} was closed at event {run.closed_at}, and takes nothing more."))


def changed_pins(run: Run, agent: AgentPins, evidence: str | None) -> Finding | None:
    """Return a finding if the run began with another agent or evidence set (rule 2). A writer checks resumes too."""
    if agent is run.agent and evidence == run.evidence:  # at its first start
        return None
    agent_was = f'agent ("{run.agent.name}")'
    source_was = "source or prompt" if run.agent.kind == "openai" else f'source of "{run.agent.name}"'
    words = {
        "kind": agent_was,
        "name": agent_was,
        "sha256": source_was,
        "settings": "choice of settings",
        "memory": "choice of memory",
    }
    changed = []
    for pin in fields(AgentPins):
        if pin.name == "files" and (names := differing_files(run.agent.files or {}, agent.files or {})):
            changed.append(f"set of files ({some(names)}: changed, added or left out)")
        elif getattr(agent, pin.name) != getattr(run.agent, pin.name):
            changed.append(words.get(pin.name, pin.name))
    if evidence != run.evidence:
        changed.append("evidence set")
    if not changed:
        return None
    return Finding(Code.RUN_CHANGED, f'run "{run.name}" began with another {", ".join(dict.fromkeys(changed))}.')


def started(state: State, seq: int, data: ev.Started, broken: list[Finding]) -> None:
    split = state.splits.get(data.split)
    if split is None:
        raise RuleBroken(Code.UNKNOWN_CASE, f'split "{data.split}" has no cases.')
    is_training = data.mode == "training"
    run = state.runs.get(data.run) or _new_run(state, data, broken)
    if split.name in run.splits:
        raise RuleBroken(Code.RUN_CHANGED, f"{run.splits[split.name]} has already started.")

    run.stored = run.stored or data.stored or data.entry
    on_split = RunOnSplit(run.name, run.agent, run.evidence, split, data.mode, seq, state.format)
    on_split.servers |= _servers_in(data)
    on_split.named_cases = _named_cases_in(data)
    on_split.writers.add(state.actor)
    run.splits[split.name] = on_split
    split.runs[run.name] = on_split
    if split.first_run_at is None:
        split.first_run_at = seq

    if data.mode == "blind":
        split.open_blind_count += 1
        # Voided cases do not count here, so that voiding what an earlier round gave away lets this one start blind.
        if split.given_away_count > 0:
            broken.append(_cannot_be_blind(on_split))
    follow_analysis(run, split)
    if split.role == "held-out":
        for other in run.versions:
            if other is not run and other.is_under_test:
                broken.append(Finding(Code.RUN_CHANGED, f'"{other.name}" is the version of this run that is tested.'))
    if is_training and split.role != "train":
        broken.append(Finding(Code.SPLIT_OVERLAP, f'"{split.name}" is {split.role}, so no run may train on it.'))
    if is_training != run.is_training:
        broken.append(Finding(Code.RUN_CHANGED, f'run "{run.name}" cannot both train and be evaluated.'))
    trainer = data.agent.trained_by
    if trainer is not None and (trainer not in state.runs or not state.runs[trainer].is_training):
        broken.append(Finding(Code.INVALID_VALUE, f'"{trainer}" is not a training run of this ledger.'))
    if changed := changed_pins(run, data.agent, data.evidence):
        broken.append(changed)
    if not _stores_what_it_pins(data):
        broken.append(Finding(Code.INVALID_VALUE, f'run "{run.name}" does not store the agent that it pins.'))


def _new_run(state: State, data: ev.Started, broken: list[Finding]) -> Run:
    run = Run(data.run, data.agent, data.evidence, data.mode == "training", state.format, factors=data.factors or {})
    if data.version_of is not None:
        first = state.runs.get(data.version_of)
        if first is None or first.version_of is not None:
            broken.append(Finding(Code.INVALID_VALUE, f'"{data.version_of}" is not the first version of a run.'))
        else:
            run.versions = first.versions
    run.versions.append(run)
    state.runs[run.name] = run
    return run


def _stores_what_it_pins(data: ev.Started) -> bool:
    agent = data.agent
    if data.entry is not None:
        return agent.is_entry and data.entry == agent.bundle and data.stored is None
    if agent.bundle is not None:
        return data.stored == agent.bundle
    return not agent.mounts and data.stored in (None, agent.sha256)


def _cannot_be_blind(run: RunOnSplit) -> Finding:
    cases = run.split.given_away()
    names = [case.id for case in cases]
    how = "inherited by this fork" if cases[0].spec.inherited else "given away by a reveal"
    message = (
        f"{run} cannot be blind: it has {count(len(names), 'case')} {how} "
        f"(the first at event {cases[0].group.given_away_at}): {some(names, 100)}."
    )
    return Finding(Code.LATE_PREDICTION, message, cases=names)


def resumed(state: State, seq: int, data: ev.Resumed, broken: list[Finding]) -> None:
    run = require_run(state, data.run, data.split)
    flag_if_closed(run, broken)
    run.resumed_at.append(seq)
    run.writers.add(state.actor)
    run.servers |= _servers_in(data)


def _servers_in(data: ev.Started | ev.Resumed) -> set[str]:
    """No rule depends on these. They are kept so that a verdict can name them."""
    return {str(value) for name, value in (data.meta or {}).items() if name.endswith("base_url")}


def _named_cases_in(data: ev.Started) -> int:
    """No rule depends on this either. It stands in for a bundle that a published copy withholds."""
    named = (data.meta or {}).get("named_cases")
    return named if type(named) is int else 0


def _answering_run(state: State, name: str, case: Case, broken: list[Finding]) -> RunOnSplit:
    """Return the run on the case's split, and flag it if it has predicted the case (rule 5) or is closed (rule 6)."""
    run = require_run(state, name, case.split.name)
    run.writers.add(state.actor)
    if case.id in run.predictions and run.mode != "training":
        message = f'run "{name}" predicted "{case.id}" at event {run.predicted_at[case.id]}.'
        broken.append(Finding(Code.DUPLICATE_PREDICTION, message))
    flag_if_closed(run, broken)
    return run


def committed(state: State, seq: int, data: ev.Committed, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    run = _answering_run(state, data.run, case, broken)
    state.predictors.add(state.actor)
    if data.model is not None:
        run.names_a_model = True
    if not run.is_annotated:
        run.is_annotated = _annotations_of(data) != _NO_ANNOTATIONS
    for name in data.reused:
        _note_reuse(run, name, broken)
    if run.agent.memory:
        _note_memory(state, case, data, broken)
    elif data.memory_from is not None or data.memory is not None:
        broken.append(Finding(Code.INVALID_VALUE, f'run "{run.name}" has no memory.'))
    if run.mode == "blind":
        if case.group.given_away_at is not None:
            broken.append(_late(run, case, f"its group was given away at event {case.group.given_away_at}"))
        elif case.split.given_away_count > 0:
            broken.append(_late(run, case, "another case of its split is given away"))

    prediction = getattr(data, case.kind.field)
    if problem := _prediction_problem(case, data, prediction):
        run.failed_at[case.id] = seq  # so that the one fault is not reported again as an unaccounted case
        raise RuleBroken(Code.INVALID_VALUE, f'the prediction for "{case.id}": {problem}.')
    if case.id not in run.predictions:
        run.predictions[case.id] = prediction
        run.predicted_at[case.id] = seq
        if is_late(data.made_at, case.spec.cutoff):
            run.made_late.append(case.id)
        if data.interpolated:
            run.interpolated[case.id] = data.interpolated
    else:
        run.other_attempts.append(seq)
    if data.cites and run.not_shown(case, data.cites):
        run.citing_unseen.add(case.id)


def _note_reuse(run: RunOnSplit, name: str, broken: list[Finding]) -> None:
    source = run.split.runs.get(name)
    if source is None or source is run:
        broken.append(Finding(Code.INVALID_VALUE, f'{run} reuses "{name}", which is no other run on that split.'))
        return
    if run.mode == "blind" and source.mode != "blind":
        broken.append(Finding(Code.LATE_PREDICTION, f'{run} is blind, and reuses "{name}", which is not.'))
    run.reused[name] += 1
    run.servers |= source.servers
    run.writers |= source.writers


def _note_memory(state: State, case: Case, data: ev.Committed, broken: list[Finding]) -> None:
    steps = state.runs[data.run].memory
    start = data.memory_from
    if start is not None and start not in steps:
        message = f'"{case.id}" starts from the memory of "{start}", which run "{data.run}" has not predicted.'
        broken.append(Finding(Code.INVALID_VALUE, message))
    elif start is not None and (seen := state.cases[start].spec.cutoff) > case.spec.cutoff:
        message = (
            f'"{case.id}" has cutoff {case.spec.cutoff}, but starts from a memory that has seen {seen} ("{start}").'
        )
        broken.append(Finding(Code.LATE_EVIDENCE, message))
    steps.setdefault(case.id, MemoryStep(start, data.memory))  # a second prediction must not close a loop


def _late(run: RunOnSplit, case: Case, why: str) -> Finding:
    return Finding(Code.LATE_PREDICTION, f'run "{run.name}" predicts "{case.id}" blind, but {why}.')


def _prediction_problem(case: Case, data: ev.Committed, prediction: object) -> str | None:
    kind = case.kind
    for field in _PREDICTION_FIELDS:
        if field != kind.field and getattr(data, field) is not None:
            return f"a {kind.name} case takes {kind.field}, and that alone"
    if data.confidence is not None and not is_probability(data.confidence):
        return f"a confidence of {data.confidence} is not from 0 to 1"
    return kind.prediction_problem(case.spec, prediction)


def failed(state: State, seq: int, data: ev.Failed, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    run = _answering_run(state, data.run, case, broken)
    run.failed_at[case.id] = seq
    run.causes[case.id] = data.cause
    run.other_attempts.append(seq)
    if data.cause == Code.LIVE_WEB:
        run.browsed_at[case.id] = seq


def closed(state: State, seq: int, data: ev.Closed, broken: list[Finding]) -> None:
    """Close a run, and check that it accounts for every case (rule 6)."""
    run = require_run(state, data.run, data.split)
    run.writers.add(state.actor)
    if run.is_closed:
        flag_if_closed(run, broken)
        return
    mark_closed(run, seq, data)
    if run.mode == "training":
        return
    missing = [case.id for case in run.unanswered() if case.id not in run.failed_at]
    if missing:
        message = f"{run} closes with no prediction, failure or void for {some(missing)}."
        broken.append(Finding(Code.UNACCOUNTED_CASE, message, cases=missing))


def mark_closed(run: RunOnSplit, seq: int, data: ev.Closed) -> None:
    run.closed_at = seq
    run.is_abandoned = data.abandoned
    if run.mode == "blind":
        run.split.open_blind_count -= 1
