"""Rules for declaring and voiding cases.

1. An id is declared once.
2. A case is well formed for its kind, and its cutoff is before the day on which its outcome is known. That is the day
   on which it resolves, unless it names a later one.
3. If the plan averages over a tag, every case has that tag.
4. A split takes no new case once it has a run or a revealed outcome.
5. A group stays in splits of one role, so that nothing is both trained on and tested.
6. The counts of rows that are recorded for a file of cases add up, and name only options that the format has.
7. A case that a fork inherits gives its group away.
8. Any declared case can be voided, at any time. Only its first void counts.
"""

from ledger.kernel import events as ev
from ledger.kernel import formats, tags
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.state import Case, DeclaredFile, Group, RunOnSplit, Split, State, group_name, known_day, role_of
from ledger.scoring.kinds import KINDS


def require_case(state: State, name: str) -> Case:
    try:
        return state.cases[name]
    except KeyError:
        raise RuleBroken(Code.UNKNOWN_CASE, f'case "{name}" is not declared.') from None


def require_run(state: State, name: str, split: str) -> RunOnSplit:
    try:
        return state.runs[name].splits[split]
    except KeyError:
        raise RuleBroken(Code.UNKNOWN_CASE, f'run "{name}" has not taken on split "{split}".') from None


def give_away(state: State, group: Group, seq: int) -> None:
    """Count the outcomes of all the group's cases as known, from this event on."""
    if group.given_away_at is None:
        group.given_away_at = seq
        for split, unvoided in group.unvoided_counts.items():
            state.splits[split].given_away_count += unvoided


def declared(state: State, seq: int, data: ev.Declared, broken: list[Finding]) -> None:
    name = data.case
    if obstacle := fatal_violation(state, data):
        raise RuleBroken(obstacle.code, obstacle.message)
    broken += other_violations(state, data)
    if data.tags:
        state.tag_names.update(data.tags)

    kind = KINDS[data.kind]
    split = _join_split(state, data, broken)
    group = _join_group(state, seq, data, split, broken)
    cluster = data.cluster or group.name
    case = Case(name, seq, data, kind, split, group, cluster, state.actor == state.separate_custodian)
    state.cases[name] = case
    split.cases.append(case)
    split.seen_kinds.add(kind)
    if data.inherited:
        give_away(state, group, seq)
    _join_file(state, seq, data, broken)


def fatal_violation(state: State, data: ev.Declared) -> Finding | None:
    """Return the violation that keeps a declaration from taking effect at all, if there is one."""
    name = data.case
    if name in state.cases:
        first = state.cases[name].declared_at
        message = f'case "{name}" was declared at event {first}, and an id never changes its meaning.'
        return Finding(Code.CASE_REDECLARED, message)
    if problem := KINDS[data.kind].case_problem(data, state.plan):
        return Finding(Code.INVALID_VALUE, f'case "{name}" {problem}.')
    return None


def other_violations(state: State, data: ev.Declared) -> list[Finding]:
    """Return the other violations of a declaration, apart from those that depend on its split."""
    name = data.case
    tag = state.plan.average_over
    flaws = []
    day = known_day(data)
    if day is not None and data.cutoff >= day:
        known = "" if data.known_on is None else f", and its outcome is known on {data.known_on}"
        message = f'case "{name}" has cutoff {data.cutoff} and resolves {data.resolves}{known}.'
        flaws.append(Finding(Code.CUTOFF_NOT_BEFORE_EVENT, message))
    if data.known_on is not None and (data.resolves is None or data.known_on <= data.resolves):
        flaws.append(Finding(Code.INVALID_VALUE, f'case "{name}" has a `known_on` that is not after its `resolves`.'))
    if tag is not None and (problem := _averaging_problem(state, data, tag)):
        flaws.append(Finding(Code.INVALID_VALUE, f'the plan averages over "{tag}", but case "{name}" {problem}.'))
    return flaws


def _averaging_problem(state: State, data: ev.Declared, tag: str) -> str | None:
    """Either every case declares the plan's tag, or none does and it is the built-in one. The first case decides."""
    declares_it = tag in (data.tags or ())
    if tag in tags.BUILT_IN and tag not in state.tag_names and state.format >= formats.BUILT_IN_TAGS:
        if declares_it and state.cases:
            return "declares a tag of that name, where the cases before it have the built-in one"
        if not declares_it and tags.built_in(tag, data, group_name(data)) is None:
            return "has no `resolves`"
        return None
    return None if declares_it else "has no such tag"


def _join_split(state: State, data: ev.Declared, broken: list[Finding]) -> Split:
    """Return the case's split, creating it if need be (rule 4)."""
    split = state.splits.get(data.split)
    if split is None:
        split = Split(data.split, role_of(data.split), state.tag_names)
        state.splits[split.name] = split
        for analysis in state.standing_analyses():
            if analysis.matches(split):
                split.analysis = analysis
    elif split.first_run_at is not None or split.first_reveal_at is not None:
        why = "a revealed outcome" if split.first_run_at is None else "a run"
        broken.append(Finding(Code.SPLIT_FROZEN, f'split "{split.name}" has {why}, so it cannot take "{data.case}".'))
    return split


def _join_group(state: State, seq: int, data: ev.Declared, split: Split, broken: list[Finding]) -> Group:
    """Add the case to its group, creating that if need be (rule 5)."""
    name = group_name(data)
    group = state.groups.get(name)
    if group is None:
        group = Group(name, seq, split.role, {split.name: 1})
        state.groups[name] = group
        return group
    group.unvoided_counts[split.name] = group.unvoided_counts.get(split.name, 0) + 1
    if group.given_away_at is not None:
        split.given_away_count += 1
    if group.role != split.role:
        message = f'case "{data.case}" is {split.role}, but its group "{name}" already has a {group.role} case.'
        broken.append(Finding(Code.SPLIT_OVERLAP, message))
    return group


def _join_file(state: State, seq: int, data: ev.Declared, broken: list[Finding]) -> None:
    """Record a file's counts of rows (rule 6). They apply to the one or more cases that are declared with them."""
    if data.file is not None:
        file = data.file
        state.files.append(DeclaredFile(seq, file, []))
        left_out = state.files[-1].rows_left_out
        if file["cases"] == 0 or left_out > file["rows"] or file["invalid_outcomes"] > file["invalid"]:
            broken.append(Finding(Code.INVALID_VALUE, f'the counts of rows at case "{data.case}" do not add up.'))
        for each in file["left_out"]:
            if state.format < formats.EXCLUSIONS_COUNTED and each["option"] in formats.ADDED_TO_LEFT_OUT:
                message = f'`left_out` has no option "{each["option"]}" in format {state.format}.'
                broken.append(Finding(Code.INVALID_EVENT, message))
    if state.files:
        latest = state.files[-1]
        if seq < latest.seq + latest.counts["cases"] and data.split not in latest.splits:
            latest.splits.append(data.split)


def voided(state: State, seq: int, data: ev.Voided, broken: list[Finding]) -> None:
    """Record a void (rule 8). Whether it came too late is for the claims and the gate to judge."""
    case = require_case(state, data.case)
    if case.is_voided:
        return
    case.voided_at = seq
    case.voided_by = state.actor
    case.is_voided_without_custodian = state.separate_custodian not in (None, state.actor)
    case.split.changed_at = seq
    case.group.unvoided_counts[case.split.name] -= 1
    if case.group.given_away_at is not None:
        case.split.given_away_count -= 1
