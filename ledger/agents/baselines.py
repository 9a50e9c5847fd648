"""Agents that need no evidence, to measure the others against."""

from typing import Any

from ledger.agents.base import Agent, Attempt, Failure, Success, Turn
from ledger.agents.briefs import Brief
from ledger.kernel.errors import InputError
from ledger.kernel.fields import AgentPins
from ledger.kernel.state import Case, Split, State
from ledger.kernel.text import some
from ledger.scoring import baselines
from ledger.store.predictions import CheckedPrediction


class Baseline(Agent):
    is_baseline = True
    needs_means = True

    def prepare(self, state: State, split: Split) -> None:
        self.state = state
        for kind in split.kinds():
            if self.needs_means and not kind.has_mean:
                raise InputError(f"{self.pins.name} has no meaning for {kind.name} cases. Use an agent of your own.")

    def predict(self, case: Case) -> Any:
        """Return the prediction. Raise ValueError if it has no prediction for this case."""
        raise NotImplementedError

    def may_yet_predict(self, case: Case) -> bool:
        """Whether a case for which it has no prediction now may get one later."""
        return False

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        return self._attempt(self.state.cases[brief.id])

    def _attempt(self, case: Case) -> Attempt:
        try:
            prediction = self.predict(case)
        except ValueError as error:
            return Failure("invalid" if self.may_yet_predict(case) else "missing", str(error))
        if problem := case.kind.prediction_problem(case.spec, prediction):
            return Failure("missing", problem)
        return Success(CheckedPrediction(prediction))


class Uniform(Baseline):
    def __init__(self, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind=baselines.UNIFORM, name=baselines.UNIFORM, config=config)

    def predict(self, case: Case) -> Any:
        return baselines.uniform(case)


class BaseRate(Baseline):
    """The mean revealed training outcome. For options, their shares among cases with the same ones."""

    reads_training = True

    def __init__(self, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind=baselines.BASE_RATE, name=baselines.BASE_RATE, config=config)

    def prepare(self, state: State, split: Split) -> None:
        super().prepare(state, split)
        self.rates = baselines.base_rates(state)
        if not any(baselines.ReferenceClass.of(case) in self.rates for case in split.cases):
            raise InputError("base-rate needs revealed training outcomes like these. Declare and reveal a train split.")

    def predict(self, case: Case) -> Any:
        return baselines.base_rate(case, self.rates)


class Column(Baseline):
    """A tag or a shown column, such as a market's price."""

    needs_means = False

    def __init__(self, column: str, config: dict[str, Any] | None) -> None:
        self.pins = AgentPins(kind=baselines.COLUMN, name=f"{baselines.COLUMN}:{column}", config=config)
        self.column = column

    def prepare(self, state: State, split: Split) -> None:
        if all(baselines.cell_of(case, self.column) is None for case in split.cases):
            raise InputError(f'no case of "{split.name}" has "{self.column}". Declare cases with --tag {self.column}.')
        super().prepare(state, split)
        filled = [case for case in split.cases if baselines.cell_of(case, self.column) is not None]
        first = self._attempt(filled[0])
        if isinstance(first, Failure) and all(isinstance(self._attempt(case), Failure) for case in filled):
            advice = "Name another column, or declare the cases anew with plain numbers there, as in 0.69 or 69%."
            raise InputError(f'"{self.column}" holds no prediction. "{filled[0].id}": {first.message}. {advice}')

    def predict(self, case: Case) -> Any:
        return baselines.column(case, self.column)


class Mean(Baseline):
    """The mean of other runs. It is blind only if they all are."""

    def __init__(self, runs: str, config: dict[str, Any] | None) -> None:
        self.reads_runs = [name.strip() for name in runs.split(",")]
        self.pins = AgentPins(kind=baselines.MEAN, name=f"{baselines.MEAN}:{','.join(self.reads_runs)}", config=config)

    def prepare(self, state: State, split: Split) -> None:
        super().prepare(state, split)
        if absent := [name for name in self.reads_runs if name not in split.runs]:
            raise InputError(f'{some(absent)} has not run on "{split.name}". Run it first.')

    def may_yet_predict(self, case: Case) -> bool:
        members = [case.split.runs[name] for name in self.reads_runs]
        return all(case.id in run.predictions or not run.is_closed for run in members)

    def can_be_blind(self, split: Split) -> bool:
        return all(split.runs[name].mode == "blind" for name in self.reads_runs)

    def predict(self, case: Case) -> Any:
        return baselines.mean(case, self.reads_runs)
