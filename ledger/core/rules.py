"""Every rule of a ledger. Writing, replay and verification all go through `apply`.

An event that breaks a rule still takes effect as far as it can. A forged early reveal, for one, must
give its group away, or the blind predictions after it would pass. A writer discards the state instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import fsum
from operator import itemgetter
from typing import Any

from ledger import jsontext
from ledger.core import events as ev
from ledger.core import roles, scoring, values
from ledger.core.state import Case, Group, Outcome, Run, Search, Split, State, Stint, default_group, role_of
from ledger.errors import Finding, LedgerError, RuleBroken, count, some
from ledger.identity import actor_of

SCORE_TOLERANCE = 1e-12


def apply(state: State, event: ev.Event) -> Sequence[Finding]:
    """Apply one event to the state, and return the rules that it breaks."""
    seq, data, actor = event["seq"], event["data"], event["actor"]
    model = type(data)
    try:
        if not state.allowed:
            if model is not ev.Created:
                raise RuleBroken("invalid-event", "a ledger must begin with ledger.created")
            _begin(state, data)
        if model not in state.allowed.get(actor, ()):
            _flag(state, "not-authorised", roles.refusal(state, actor, model))
        if model is ev.Committed or model is ev.Rewarded:
            state.predictors.add(actor)
        if state.detail:
            state.history.append(event)
        _HANDLERS[model](state, seq, data)
    except RuleBroken as error:
        _flag(state, error.code, error.message)
    if model is ev.Created and actor != actor_of(data.creator):
        _flag(state, "not-authorised", "the creator did not write ledger.created")
    if not state.broken:
        return ()
    broken, state.broken = state.broken, []
    case = getattr(data, "case", None)
    return [Finding(found.code, found.message, seq, case, cases=found.cases) for found in broken]


def _flag(state: State, code: str, message: str, cases: Sequence[str] = ()) -> None:
    state.broken.append(Finding(code, message, cases=cases))


def _case(state: State, name: str) -> Case:
    try:
        return state.cases[name]
    except KeyError:
        raise RuleBroken("unknown-case", f'case "{name}" is not declared. Declare it first.') from None


def _stint(state: State, run: str, split: str) -> Stint:
    try:
        return state.runs[run].stints[split]
    except KeyError:
        raise RuleBroken("unknown-case", f'run "{run}" has not taken on split "{split}".') from None


def _open_stint(state: State, run: str, split: str) -> Stint:
    stint = _stint(state, run, split)
    if stint.closed:
        advice = "and takes nothing more. Use a new run name."
        _flag(state, "run-changed", f"{stint} was closed at event {stint.closed}, {advice}")
    return stint


# Keys


def _begin(state: State, data: ev.Created) -> None:
    state.created = data
    roles.assign(state)


def _created(state: State, seq: int, data: ev.Created) -> None:
    if data is not state.created:
        raise RuleBroken("invalid-event", "a ledger is created once, and its plan never changes")


def _granted(state: State, seq: int, data: ev.Granted) -> None:
    state.granted.add(data.key)
    roles.assign(state)


def _revoked(state: State, seq: int, data: ev.Revoked) -> None:
    if data.key not in state.granted or data.key == state.created.creator:
        raise RuleBroken("not-authorised", "only a grant can be revoked: the creator and custodian never change.")
    state.granted.remove(data.key)
    roles.assign(state)


# Cases


def _declared(state: State, seq: int, data: ev.Declared) -> None:
    name = data.case
    if name in state.cases:
        first = state.cases[name].seq
        raise RuleBroken(
            "case-redeclared",
            f'case "{name}" was declared at event {first}, and an id never changes its meaning. Use a new id.',
        )
    if data.options or data.kind != "binary":
        _check_kind(state, data)
    if data.resolves is not None and data.cutoff >= data.resolves:
        message = f'case "{name}" has cutoff {data.cutoff} and resolves {data.resolves}. Use an earlier cutoff.'
        _flag(state, "cutoff-not-before-event", message)
    tag = state.created.plan.average_over
    if tag and not (data.tags and tag in data.tags):
        _flag(state, "invalid-value", f'the plan averages over "{tag}", but case "{name}" has no such tag.')
    split = state.splits.get(data.split)
    if split is None:
        split = state.splits[data.split] = Split(data.split, role_of(data.split))
    elif split.first_run or split.first_reveal:
        why = "a run" if split.first_run else "a revealed outcome"
        _flag(state, "split-frozen", f'split "{split.name}" has {why}, so "{name}" needs another --split.')
    key = data.group or default_group(data.question, data.resolves)
    group = state.groups.get(key)
    if group is None:
        group = state.groups[key] = Group(key, seq, split.role, {split: 1})
    else:
        group.unvoided[split] = group.unvoided.get(split, 0) + 1
        if group.revealed:
            split.exposed += 1
        if group.role != split.role:
            message = (
                f'case "{name}" is {split.role}, but its group "{key}" already has a {group.role} case. '
                "Keep a group in splits of one role."
            )
            _flag(state, "split-overlap", message)
    if data.context and state.lean:
        data = replace(data, context=None)
    state.cases[name] = case = Case(name, seq, data, split, group)
    split.cases.append(case)
    split.seen_kinds.add(data.kind)
    if data.inherited:
        _give_away(group, seq)


def _check_kind(state: State, data: ev.Declared) -> None:
    if data.kind == "categorical" and not 2 <= len(set(data.options)) == len(data.options):
        problem = "needs two or more distinct options, as a JSON list or joined by |"
    elif data.kind != "categorical" and data.options:
        problem = f"is {data.kind}, so it takes no options"
    elif data.kind == "custom" and not state.plan.custom:
        problem = "is custom, which needs a ledger made with `init --custom-metric`"
    else:
        return
    raise RuleBroken("invalid-value", f'case "{data.case}" {problem}.')


def _voided(state: State, seq: int, data: ev.Voided) -> None:
    case = _case(state, data.case)
    if not case.voided:
        case.voided = case.split.changed = seq
        case.group.unvoided[case.split] -= 1
        if case.group.revealed:
            case.split.exposed -= 1


# Outcomes


def _sealed(state: State, seq: int, data: ev.Sealed) -> None:
    case = _case(state, data.case)
    if case.sealed or case.outcomes:
        done = f"revealed at event {case.revealed}" if case.outcomes else f"sealed at event {case.sealed}"
        advice = "To change it, use `ledger correct` after the reveal."
        raise RuleBroken("outcome-replaced", f'the outcome of "{case.id}" was {done}. {advice}')
    case.sealed, case.commitment = seq, data.commitment


def _revealed(state: State, seq: int, data: ev.Revealed) -> None:
    case = _case(state, data.case)
    if case.outcomes:
        message = f'"{case.id}" was revealed at event {case.revealed}. Use `ledger correct` to change it.'
        raise RuleBroken("outcome-replaced", message)
    for split, unvoided in case.group.unvoided.items():
        if split.open_blind and (unvoided or split is case.split):
            stint = next(s for s in split.stints.values() if s.mode == "blind" and not s.closed)
            advice = "Finish or close it, or pass --close-runs."
            _flag(state, "run-open", f'blind {stint} is open, so "{case.id}" cannot be revealed. {advice}')
    _give_away(case.group, seq)
    case.split.first_reveal = case.split.first_reveal or seq
    if data.salt is None:
        opened = None
    else:
        opened = values.commitment(state.genesis, case.id, bytes.fromhex(data.salt), data.opening.encode())
    if opened != case.commitment:
        _flag(state, "commitment-mismatch", f'the reveal of "{case.id}" does not open what was sealed.')
    case.commitment = None
    try:
        opening = values.read_opening(data.opening)
    except ValueError as error:
        raise RuleBroken("invalid-value", f'the opening of "{case.id}": {ev.explain(error)}') from None
    _settle(case, Outcome(seq, opening.outcome, opening.resolved_on))


def _corrected(state: State, seq: int, data: ev.Corrected) -> None:
    case = _case(state, data.case)
    if not case.outcomes:
        _give_away(case.group, seq)
        raise RuleBroken("outcome-replaced", f'"{case.id}" has no revealed outcome to correct. Reveal it first.')
    _settle(case, Outcome(seq, data.outcome, data.resolved_on), withdrawal=data.outcome is None)


def _settle(case: Case, outcome: Outcome, withdrawal: bool = False) -> None:
    if not withdrawal and (problem := values.outcome_problem(case.spec, outcome.value)):
        raise RuleBroken("invalid-value", f'the outcome of "{case.id}": {problem}.')
    case.outcomes += (outcome,)
    case.split.changed = outcome.seq


def _give_away(group: Group, seq: int) -> None:
    if not group.revealed:
        group.revealed = seq
        for split, unvoided in group.unvoided.items():
            split.exposed += unvoided


def _overridden(state: State, seq: int, data: ev.Overridden) -> None:
    state.overrides.append((seq, data))


# Evidence


def is_late(indexed_at: str | None, cutoff: str) -> bool:
    return indexed_at is not None and indexed_at[:10] > cutoff


def already_saved(case: Case, search: Search) -> RuleBroken:
    message = f'set "{search.set}" saved this search for "{case.id}" at event {search.seq}.'
    return RuleBroken("evidence-replaced", f"{message} For another k or recency, start a new set with --name.")


def _fetched(state: State, seq: int, data: ev.Fetched) -> None:
    case = _case(state, data.case)
    cutoff = case.spec.cutoff
    if data.as_of != cutoff:
        _flag(state, "late-evidence", f'"{case.id}" has cutoff {cutoff}, but was searched as of {data.as_of}.')
    times = [*filter(None, map(_TIME, data.documents))]
    if times and is_late(max(times), cutoff):
        message = f'"{case.id}" has cutoff {cutoff}, but is shown a document indexed at {max(times)}.'
        _flag(state, "late-evidence", message)
    if bool(data.documents) != bool(data.texts) or data.status not in _STATUSES[bool(data.documents)]:
        _flag(state, "invalid-value", f'a search for "{case.id}" is {data.status}, unlike its documents.')
    if case.searches and (earlier := case.search(data.set, data.query)) and earlier.settled:
        error = already_saved(case, earlier)
        _flag(state, error.code, error.message)
    ids = "\0".join(map(_ID, data.documents))
    timeless = len(times) < len(data.documents)
    search = Search(seq, data.set, data.query, data.status, ids, timeless, data if state.detail else None)
    case.searches += (search,)
    if data.run:
        stint = _open_stint(state, data.run, case.split.name)
        stint.searches.setdefault(case.id, []).append(search)
        if data.set != stint.run.evidence:
            _flag(state, "run-changed", f'{stint} does not use the evidence set "{data.set}".')


_ID, _TIME = itemgetter("id"), itemgetter("indexed_at")
_STATUSES = {True: ("ok", "degraded"), False: ("empty", "degraded", "failed")}


def _reused(state: State, seq: int, data: ev.Reused) -> None:
    case = _case(state, data.case)
    stint = _open_stint(state, data.run, case.split.name)
    search = case.search(stint.run.evidence, data.query)
    if search is None:
        raise RuleBroken("invalid-value", f'no search for "{data.query}" is saved for "{case.id}".')
    stint.searches.setdefault(case.id, []).append(search)


# Runs


def check_pins(run: Run, agent: ev.Agent, evidence: str | None) -> None:
    """A run keeps its agent and its evidence set, on every split and at every resume."""
    changed = [name for name in agent.__slots__ if getattr(agent, name) != getattr(run.agent, name)]
    changed += ["evidence set"] * (evidence != run.evidence)
    if changed:
        agent_was = f'agent ("{run.agent.name}")'
        words = {"kind": agent_was, "name": agent_was, "sha256": "source or prompt"}
        what = ", ".join(dict.fromkeys(words.get(name, name) for name in changed))
        raise RuleBroken(
            "run-changed", f'run "{run.name}" began with another {what}. Restore that, or use a new run name.'
        )


def _started(state: State, seq: int, data: ev.Started) -> None:
    split, training = state.splits.get(data.split), data.mode == "training"
    if split is None:
        raise RuleBroken("unknown-case", f'split "{data.split}" has no cases. Declare some first.')
    run = state.runs.setdefault(data.run, Run(data.run, data.agent, data.evidence, training))
    if split.name in run.stints:
        raise RuleBroken("run-changed", f"{run.stints[split.name]} has already started.")
    run.stints[split.name] = split.stints[run.name] = stint = Stint(run, split, data.mode, seq)
    split.first_run = split.first_run or seq
    if data.mode == "blind":
        split.open_blind += 1
        if split.exposed:
            _flag_given_away(state, stint)
    if training and split.role != "train":
        _flag(state, "split-overlap", f'"{split.name}" is {split.role}, so no run may train on it.')
    if training != run.training:
        _flag(state, "run-changed", f'run "{run.name}" cannot both train and be evaluated. Use a new name.')
    trainer = data.agent.trained_by
    if trainer and not (trainer in state.runs and state.runs[trainer].training):
        _flag(state, "invalid-value", f'"{trainer}" is not a training run of this ledger.')
    check_pins(run, data.agent, data.evidence)


def _flag_given_away(state: State, stint: Stint) -> None:
    cases = stint.split.given_away()
    names = [case.id for case in cases]
    how = "inherited by this fork" if cases[0].spec.inherited else "given away by a reveal"
    message = (
        f"{stint} cannot be blind: it has {count(len(names), 'case')} {how} "
        f"(the first at event {cases[0].group.revealed}): {some(names, 100)}.\n"
        "Pass --unblinded to record an exploratory run"
    )
    if len(names) < sum(not case.voided for case in stint.split.cases):
        message += f", or first `ledger void --given-away --split {stint.split.name} --reason TEXT`"
    _flag(state, "late-prediction", message + ".", names)


def _resumed(state: State, seq: int, data: ev.Resumed) -> None:
    _open_stint(state, data.run, data.split)


def check_nominee(stint: Stint) -> None:
    split = stint.split
    if split.primary:
        raise RuleBroken(
            "run-changed", f'"{split.primary}" is the primary run of "{split.name}" for good. Drop --primary.'
        )
    if stint.mode != "blind" or split.exposed or split.first_reveal:
        raise RuleBroken("late-prediction", f"{stint} cannot be primary: that takes a blind run, before the reveal.")


def _nominated(state: State, seq: int, data: ev.Nominated) -> None:
    check_nominee(stint := _stint(state, data.run, data.split))
    stint.split.primary, stint.nominated = data.run, seq


def _answering(state: State, run: str, case: Case) -> Stint:
    stint = _open_stint(state, run, case.split.name)
    if case.id in stint.answers and stint.mode != "training":
        message = f'run "{run}" predicted "{case.id}" at event {stint.answers[case.id][0]}. Use a new run name.'
        state.broken.insert(0, Finding("duplicate-prediction", message))
    return stint


def _committed(state: State, seq: int, data: ev.Committed) -> None:
    case = _case(state, data.case)
    stint = _answering(state, data.run, case)
    if stint.mode == "blind" and (case.group.revealed or case.split.exposed):
        where = f"its group at event {case.group.revealed}" if case.group.revealed else "its split"
        _flag(state, "late-prediction", f'run "{data.run}" predicts "{case.id}" blind, after a reveal in {where}.')
    value = getattr(data, values.FIELD_OF[case.spec.kind])
    problem = values.prediction_problem(case.spec, value)
    if (data.probability is None) + (data.probabilities is None) + (data.value is None) != 2:
        problem = f"a {case.spec.kind} case takes {values.FIELD_OF[case.spec.kind]}, and that alone"
    elif data.confidence is not None and not values.is_probability(data.confidence):
        problem = f"a confidence of {data.confidence} is not from 0 to 1"
    if problem:
        stint.failures[case.id] = seq
        raise RuleBroken("invalid-value", f'the prediction for "{case.id}": {problem}.')
    stint.answers.setdefault(case.id, (seq, value))
    if data.cites and stint.not_shown(case, data.cites):
        stint.unseen.append(case.id)


def _failed(state: State, seq: int, data: ev.Failed) -> None:
    _answering(state, data.run, _case(state, data.case)).failures[data.case] = seq


def _closed(state: State, seq: int, data: ev.Closed) -> None:
    stint = _open_stint(state, data.run, data.split)
    if stint.closed:
        return
    stint.closed, stint.abandoned = seq, data.abandoned
    stint.split.open_blind -= stint.mode == "blind"
    if stint.mode != "training":
        missing = [case.id for case in stint.unanswered() if case.id not in stint.failures]
        if missing:
            message = f"{stint} closes with no prediction, failure or void for {some(missing)}."
            _flag(state, "unaccounted-case", message, missing)


# Scores, rewards and anchors


def _differ(recorded: Any, replayed: Any) -> bool:
    if isinstance(recorded, float) and isinstance(replayed, float):
        return not abs(recorded - replayed) <= SCORE_TOLERANCE
    return bool(recorded != replayed)


def _scored(state: State, seq: int, data: ev.Scored) -> None:
    stint = state.stint(data.run, data.split)
    if not stint or not stint.closed or stint.mode == "training" or data.kind not in stint.split.kinds():
        message = f'run "{data.run}" has no closed {data.kind} evaluation on "{data.split}" to score.'
        raise RuleBroken("score-mismatch", message)
    metric = scoring.metric_for(state, data.kind)
    if not stint.current(data.kind):  # repeating a score must not be a way to stall a verifier
        marks = scoring.marks(stint, data.kind, metric)
        stint.replays[data.kind] = scoring.summary(marks, metric, state.plan.average_over)
    replay = stint.replays[data.kind]
    if metric.function is None:
        state.unreplayed.add(metric.name)
        replay = {"metric": metric.name, "counts": replay["counts"]}
    else:
        state.replayed += 1
    for name, value in (replay | {"mode": stint.mode}).items():
        if _differ(recorded := getattr(data, name), value):
            raise RuleBroken("score-mismatch", f"{stint} records {name} {recorded}, but replay gives {value}.")
    stint.scores[data.kind] = seq
    stint.split.scores.append(seq)


def trainable(state: State, run: str, name: str) -> Case:
    """The case, if that training run may be briefed on it and rewarded for it."""
    case = _case(state, name)
    if case.split.role != "train":
        raise RuleBroken("unknown-case", f'"{name}" is a {case.split.role} case, which training may not touch.')
    stint = _stint(state, run, case.split.name)
    if stint.mode != "training" or stint.closed:
        raise RuleBroken("run-changed", f"{stint} is not open for training. Use a new run name.")
    if case.voided or case.outcome is None:
        raise RuleBroken("unknown-case", f'"{name}" is voided or has no revealed outcome, so it gives no reward.')
    return case


def _rewarded(state: State, seq: int, data: ev.Rewarded) -> None:
    try:
        text = state.blob(data.batch)
        jsontext.loads(text)
        batch: ev.Batch = ev.decode_batch(text)
    except (ValueError, LedgerError) as error:
        raise RuleBroken("invalid-value", f"the batch cannot be read: {error!s:.200}") from None
    if not 0 < len(batch.cases) == len(batch.predictions) == len(batch.rewards):
        raise RuleBroken("invalid-value", "a batch needs a prediction and a reward for each of its cases.")
    pairs = [(trainable(state, data.run, n), v) for n, v in zip(batch.cases, batch.predictions, strict=True)]
    for case, value in pairs:
        if value is not None and (problem := values.prediction_problem(case.spec, value)):
            raise RuleBroken("invalid-value", f'the prediction for "{case.id}": {problem}.')
    run = state.runs[data.run]
    size = len(pairs)
    run.curve.append((seq, size, fsum([reward / size for reward in batch.rewards])))
    replay = scoring.rewards(state, run.agent.reward, pairs)
    if replay is None:
        state.unreplayed.add((run.agent.reward or scoring.metric_for(state, "custom")).name)
        return
    state.replayed += 1
    for name, recorded, value in zip(batch.cases, batch.rewards, replay, strict=True):
        if _differ(recorded, value):
            raise RuleBroken("score-mismatch", f'the reward for "{name}" is {recorded}, but replay gives {value}.')


def _anchored(state: State, seq: int, data: ev.Anchored) -> None:
    if not 0 < data.size <= seq:
        raise RuleBroken("anchor-invalid", f"an anchor at event {seq} cannot cover {data.size} events.")
    state.anchors.append((seq, data))


_HANDLERS: dict[type, Callable[[State, int, Any], None]] = {
    ev.Created: _created,
    ev.Granted: _granted,
    ev.Revoked: _revoked,
    ev.Declared: _declared,
    ev.Voided: _voided,
    ev.Sealed: _sealed,
    ev.Revealed: _revealed,
    ev.Corrected: _corrected,
    ev.Overridden: _overridden,
    ev.Fetched: _fetched,
    ev.Reused: _reused,
    ev.Started: _started,
    ev.Resumed: _resumed,
    ev.Nominated: _nominated,
    ev.Committed: _committed,
    ev.Failed: _failed,
    ev.Closed: _closed,
    ev.Scored: _scored,
    ev.Rewarded: _rewarded,
    ev.Anchored: _anchored,
}
