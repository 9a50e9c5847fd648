"""Registering the primary analysis."""

from collections.abc import Collection

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.state import Analysis, State, role_of
from ledger.kernel.text import listed, some
from ledger.results import Notes, Result, zero_counts
from ledger.settings.runs import RegisterSettings
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.analysis import as_dict
from ledger.verdict.names import describe_subset, require_subset, splits_matching


def register(workspace: Workspace, settings: RegisterSettings, to_come: Collection[str] = ()) -> Result:
    """`to_come` are the runs that the same command is about to start."""
    counts = zero_counts("registered", "skipped")
    with Session(workspace) as session, session.locked():
        state = session.focus(Scope(splits=[split.name for split in session.state.held_out()]))
        against = None if settings.against is None else _first_version(state, settings.against)
        wanted = Analysis(0, _first_version(state, settings.run), against, settings.where or {}, settings.split)
        earlier = _replaced_by(state, wanted)
        if earlier is not None and not _differing_keys(earlier, wanted):
            counts["skipped"] = 1
            return Result(counts, details={"analysis": as_dict(earlier)})
        _require_open_splits(state, wanted, earlier)
        with session.writing(state) as tx:
            where = {tag: tuple(values) for tag, values in wanted.where.items()}
            try:
                tx.add(ev.Registered(run=wanted.run, against=wanted.against, where=where or None, split=wanted.split))
            except RuleBroken as error:
                if error.code == Code.LATE_PREDICTION:
                    error.message += _what_stands(earlier, wanted)
                raise
        counts["registered"] = 1
        _explain(session.notes, [*state.runs, *to_come], wanted, earlier)
    return Result(counts, details={"analysis": as_dict(state.analyses[-1])}, notes=session.notes.texts())


def _first_version(state: State, name: str) -> str:
    return state.runs[name].versions[0].name if name in state.runs else name


def _replaced_by(state: State, wanted: Analysis) -> Analysis | None:
    """Return the last analysis that is of the same run, or that governs a split which this one matches."""
    governing = {split.analysis for split in state.held_out() if wanted.matches(split)}
    found = [each for each in state.standing_analyses() if each.run == wanted.run or each in governing]
    return found[-1] if found else None


def _differing_keys(earlier: Analysis, wanted: Analysis) -> list[str]:
    return [key for key in ("run", "against", "where", "split") if getattr(earlier, key) != getattr(wanted, key)]


def describe(analysis: Analysis) -> str:
    words = f'"{analysis.run}"'
    if analysis.against is not None:
        words += f' against "{analysis.against}"'
    if analysis.where:
        words += f", on the cases with {describe_subset(analysis.where)}"
    if analysis.split is not None:
        words += f', in "{analysis.split}"'
    return words


def _require_open_splits(state: State, wanted: Analysis, earlier: Analysis | None) -> None:
    """With no held-out case yet, there is nothing to check the analysis against."""
    if wanted.split is not None and role_of(wanted.split) != "held-out":
        raise InputError(f'an analysis is about held-out cases, and "{wanted.split}" has none. Change --split.')
    if not state.held_out():
        return
    if wanted.split is not None:
        splits_matching(state, wanted.split)
    matching = [split for split in state.held_out() if wanted.matches(split)]
    if not matching:
        raise InputError(f'"{wanted.split}" matches no held-out split. Change --split.')
    unrevealed = [split for split in matching if split.first_reveal_at is None]
    if not unrevealed:
        problem = f"outcomes of {some(split.name for split in matching)} are revealed, so it is too late to register."
        raise RuleBroken(Code.LATE_PREDICTION, problem + _what_stands(earlier, wanted))
    require_subset(state, unrevealed, wanted.where)


def _what_stands(earlier: Analysis | None, wanted: Analysis) -> str:
    """Return sentences to follow a refusal."""
    advice = "`ledger compare` still shows any other comparison, and a new run can be registered for a new round."
    if earlier is None:
        return f" {advice}"
    keys = listed(f"`{key}`" for key in _differing_keys(earlier, wanted))
    return f" The analysis that stands is {describe(earlier)}, and this differs in {keys}. Keep to that one. {advice}"


def _explain(notes: Notes, runs: list[str], wanted: Analysis, earlier: Analysis | None) -> None:
    if earlier is not None:
        notes.info(f"Where nothing is revealed yet, this replaces the analysis of {describe(earlier)}.")
    if unknown := [name for name in (wanted.run, wanted.against) if name is not None and name not in runs]:
        notes.info(f"There is no run {some(unknown)} yet. Until the reveal, registering again can change a name.")
