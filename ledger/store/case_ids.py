"""One question at several cutoffs. Each of its cases has the id ID@CUTOFF, and ID alone stands for them all."""

from collections import defaultdict
from dataclasses import replace

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case, State
from ledger.kernel.text import some
from ledger.store import index
from ledger.store.index import Scope
from ledger.store.session import Session


def id_at(question: str, cutoff: str) -> str:
    return f"{question}@{cutoff}"


class CaseFinder:
    def __init__(self, state: State) -> None:
        self._state = state
        self._by_question: dict[str, list[Case]] | None = None

    def named(self, name: str) -> list[Case]:
        """Return the case with that exact id, or else the cases of that question. Raise if those span groups.

        Otherwise a decoy with a held-out question's ID would get its outcome, in a split that is revealed first.
        """
        if name in self._state.cases:
            return [self._state.cases[name]]
        if self._by_question is None:  # most files never need it
            self._by_question = defaultdict(list)
            for case in self._state.cases.values():
                if case.question_id is not None:
                    self._by_question[case.question_id].append(case)
        cases = self._by_question.get(name, [])
        unvoided = [case for case in cases if not case.is_voided]
        one_of_each_group = {case.group: case.id for case in unvoided or cases}
        if len(one_of_each_group) > 1:
            raise InputError(
                f'"{name}" cannot stand for {some(one_of_each_group.values(), 3)}, which are in different groups. '
                "Name each case, or void those that do not belong.",
                Code.UNKNOWN_CASE,
            )
        return [case for case in cases if case.group in one_of_each_group]


def focus_on_questions(session: Session, scope: Scope) -> State:
    """As `Session.focus`, where the scope's cases may also be the ids of questions."""
    state = session.focus(scope)
    unknown = {name for name in scope.cases if name not in state.cases}
    if not unknown or scope.every_case:
        return state
    at_cutoffs = [name for name in index.ids_with(session.store, "@") if name.rpartition("@")[0] in unknown]
    if all(name in state.cases for name in at_cutoffs):
        return state
    return session.focus(replace(scope, cases=[*scope.cases, *at_cutoffs]))
