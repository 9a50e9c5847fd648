"""Agents that need no evidence, to measure the others against."""

from collections import Counter
from math import fsum
from typing import Any

from ledger.core import events as ev
from ledger.core import scoring, values
from ledger.core.state import Case, Split, State
from ledger.errors import InputError, some
from ledger.files import cells
from ledger.workflow.briefs import Brief
from ledger.workflow.runner import Agent, Answer, failure


class Baseline(Agent):
    baseline = True

    def __init__(self, kind: str, argument: str, config: dict[str, Any] | None) -> None:
        self.pins = ev.Agent(kind=kind, name=f"{kind}:{argument}" if argument else kind, config=config)
        self.argument = argument

    def prepare(self, state: State, split: Split) -> bool:
        self.state, self.split = state, split
        if "custom" in split.kinds() and self.pins.kind != "column":
            raise InputError(f"{self.pins.name} has no meaning for custom cases. Use an agent of your own.")
        return True

    def predict(self, case: Case) -> Any:
        raise NotImplementedError

    def answer(self, brief: Brief, earlier: Any = None) -> Answer:
        case = self.state.cases[brief.id]
        try:
            value = self.predict(case)
            if problem := values.prediction_problem(case.spec, value):
                raise ValueError(problem)
        except ValueError as error:
            return failure("invalid", str(error))
        return Answer({values.FIELD_OF[case.spec.kind]: value})


class Uniform(Baseline):
    def predict(self, case: Case) -> Any:
        return scoring.uniform(case.spec)


class BaseRate(Baseline):
    """The mean revealed training outcome. For options, their shares among cases with the same ones."""

    reads_training = True

    def prepare(self, state: State, split: Split) -> bool:
        super().prepare(state, split)
        seen: dict[frozenset[str], list[Any]] = {}
        for case in state.cases.values():
            if (
                case.split.role == "train"
                and case.outcome is not None
                and not case.voided
                and case.spec.kind != "custom"
            ):
                seen.setdefault(frozenset(case.spec.options), []).append(case.outcome)
        if not seen.keys() & {frozenset(case.spec.options) for case in split.cases}:
            raise InputError("base-rate needs revealed training outcomes like these. Declare and reveal a train split.")
        self.rates: dict[frozenset[str], Any] = {}
        for options, outcomes in seen.items():
            times = Counter(outcomes)
            shares = {option: times[option] / len(outcomes) for option in sorted(options)}
            self.rates[options] = shares or fsum(outcomes) / len(outcomes)
        return True

    def predict(self, case: Case) -> Any:
        if (rate := self.rates.get(frozenset(case.spec.options))) is None:
            raise ValueError("no training case has these options")
        return rate


class Column(Baseline):
    def _cell(self, case: Case) -> Any:
        return case.tag(self.argument) or (case.spec.context or {}).get(self.argument)

    def prepare(self, state: State, split: Split) -> bool:
        if all(self._cell(case) is None for case in split.cases):
            raise InputError(
                f'no case of "{split.name}" has "{self.argument}". Declare cases with --tag {self.argument}.'
            )
        return super().prepare(state, split)

    def predict(self, case: Case) -> Any:
        if (cell := self._cell(case)) is None:
            raise ValueError(f'the case has no "{self.argument}"')
        return {"binary": cells.number, "categorical": cells.structure, "custom": cells.anything}[case.spec.kind](cell)


class Mean(Baseline):
    """It is blind only if all its members are."""

    def __init__(self, kind: str, argument: str, config: dict[str, Any] | None) -> None:
        self.reads_runs = [name.strip() for name in argument.split(",")]
        super().__init__(kind, ",".join(self.reads_runs), config)

    def prepare(self, state: State, split: Split) -> bool:
        super().prepare(state, split)
        if absent := [name for name in self.reads_runs if name not in split.stints]:
            raise InputError(f'{some(absent)} has not run on "{split.name}". Run it first.')
        return all(split.stints[name].mode == "blind" for name in self.reads_runs)

    def predict(self, case: Case) -> Any:
        answers = {name: self.split.stints[name].answers.get(case.id) for name in self.reads_runs}
        if lacking := [name for name, answer in answers.items() if answer is None]:
            raise ValueError(f"{some(lacking)} has no prediction for it")
        return values.mean_prediction([answer[1] for answer in answers.values() if answer])


BASELINES: dict[str, type[Baseline]] = {"uniform": Uniform, "base-rate": BaseRate, "column": Column, "mean": Mean}
