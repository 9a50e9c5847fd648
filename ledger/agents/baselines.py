"""Agents that need no evidence, to measure the others against."""

from collections import defaultdict
from typing import Any, NamedTuple

from ledger.core.cells import Cells
from ledger.core.fields import AgentPins
from ledger.core.kinds import Kind
from ledger.core.state import Case, Split, State
from ledger.errors import InputError
from ledger.running.agent import Agent, Attempt, Failure, Success, Transcript
from ledger.running.briefs import Brief
from ledger.running.predictions import CheckedPrediction
from ledger.text import some


class Baseline(Agent):
    is_baseline = True
    needs_means = True

    def prepare(self, state: State, split: Split) -> None:
        self.state = state
        self.split = split
        for kind in split.kinds():
            if self.needs_means and not kind.has_mean:
                raise InputError(f"{self.pins.name} has no meaning for {kind.name} cases. Use an agent of your own.")

    def predict(self, case: Case) -> Any:
        """Raises ValueError if it has no prediction for this case."""
        raise NotImplementedError

    def answer(self, brief: Brief, last_transcript: Transcript | None = None) -> Attempt:
        case = self.state.cases[brief.id]
        try:
            prediction = self.predict(case)
        except ValueError as error:
            return Failure("invalid", str(error))
        if problem := case.kind.prediction_problem(case.spec, prediction):
            return Failure("invalid", problem)
        return Success(CheckedPrediction(prediction))


class Uniform(Baseline):
    def __init__(self, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind="uniform", name="uniform", config=config)

    def predict(self, case: Case) -> Any:
        return case.kind.uniform(case.spec)


class _Likeness(NamedTuple):
    """Cases that are alike in this share a base rate."""

    kind: Kind
    options: frozenset[str]

    @classmethod
    def of(cls, case: Case) -> "_Likeness":
        return cls(case.kind, frozenset(case.spec.options))


class BaseRate(Baseline):
    """The mean revealed training outcome. For options, their shares among cases with the same ones."""

    reads_training = True

    def __init__(self, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind="base-rate", name="base-rate", config=config)

    def prepare(self, state: State, split: Split) -> None:
        super().prepare(state, split)
        training = defaultdict(list)
        for case in state.cases.values():
            if case.split.role == "train" and case.outcome is not None and not case.is_voided:
                training[_Likeness.of(case)].append(case)
        self.rates = {}
        for likeness in training.keys() & {_Likeness.of(case) for case in split.cases}:
            cases = training[likeness]
            self.rates[likeness] = likeness.kind.base_rate(cases[0].spec, [case.outcome for case in cases])
        if not self.rates:
            raise InputError("base-rate needs revealed training outcomes like these. Declare and reveal a train split.")

    def predict(self, case: Case) -> Any:
        likeness = _Likeness.of(case)
        if likeness not in self.rates:
            raise ValueError("no training case has these options")
        return self.rates[likeness]


class Column(Baseline):
    """A tag or a shown column, such as a market's price."""

    needs_means = False

    def __init__(self, column: str, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind="column", name=f"column:{column}", config=config)
        self.column = column

    def _cell(self, case: Case) -> Any:
        return case.tag(self.column) or (case.spec.context or {}).get(self.column)

    def prepare(self, state: State, split: Split) -> None:
        if all(self._cell(case) is None for case in split.cases):
            raise InputError(f'no case of "{split.name}" has "{self.column}". Declare cases with --tag {self.column}.')
        super().prepare(state, split)

    def predict(self, case: Case) -> Any:
        cell = self._cell(case)
        if cell is None:
            raise ValueError(f'the case has no "{self.column}"')
        return case.kind.read_prediction(case.spec, cell, Cells())


class Mean(Baseline):
    """The mean of other runs. It is blind only if they all are."""

    def __init__(self, runs: str, config: dict[str, Any] | None) -> None:
        self.reads_runs = [name.strip() for name in runs.split(",")]
        self.pins = AgentPins(kind="mean", name=f"mean:{','.join(self.reads_runs)}", config=config)

    def prepare(self, state: State, split: Split) -> None:
        super().prepare(state, split)
        if absent := [name for name in self.reads_runs if name not in split.runs]:
            raise InputError(f'{some(absent)} has not run on "{split.name}". Run it first.')

    def can_be_blind(self, split: Split) -> bool:
        return all(split.runs[name].mode == "blind" for name in self.reads_runs)

    def predict(self, case: Case) -> Any:
        runs = [self.split.runs[name] for name in dict.fromkeys(self.reads_runs)]
        if lacking := [run.name for run in runs if case.id not in run.predictions]:
            raise ValueError(f"{some(lacking)} has no prediction for it")
        return case.kind.mean([run.predictions[case.id] for run in runs])
