"""A case whose prediction and outcome are any JSON but null. The function that the plan pins scores it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ledger.kernel import jsontext
from ledger.kernel.fields import Plan, Shape
from ledger.scoring.cells import Cells
from ledger.scoring.kinds.base import Kind
from ledger.scoring.metrics import Metric, Scorers, pinned_scorer

_MIN_SEAL_WIDTH = 1024


class Custom(Kind):
    name = "custom"
    plain_name = "custom"
    field = "value"
    column = "prediction"
    prompt_hint = "in the form that the question asks for"
    has_mean = False
    is_free_form = True

    # Checking and scoring.

    def case_problem(self, case: Shape, plan: Plan) -> str | None:
        if problem := super().case_problem(case, plan):
            return problem
        if plan.custom is None:
            return "is custom, but the plan has no custom metric"
        return None

    def prediction_problem(self, case: Shape, prediction: Any) -> str | None:
        return "the prediction is missing" if prediction is None else None

    def outcome_problem(self, case: Shape, outcome: Any) -> str | None:
        return "the outcome is missing" if outcome is None else None

    def metric(self, plan: Plan, scorers: Scorers, name: str | None = None) -> Metric:
        assert plan.custom, "no custom case is declared without one"
        scorer = pinned_scorer(scorers, plan.custom, higher_is_better=False)
        return Metric(
            name=plan.custom.name,
            function=None if scorer is None else lambda case, prediction, outcome: scorer(prediction, outcome),
            worst=plan.custom.worst,
            imputes_uniform=False,
            is_custom=True,
        )

    def extreme_outcomes(self, case: Shape) -> Sequence[Any]:
        return ()

    # Sealing and reading.

    def seal_width(self, case: Shape, longest_in_batch: int) -> int:
        """A custom outcome has no maximum size, so pad to the next power of two above the longest in its batch."""
        return max(_MIN_SEAL_WIDTH, 1 << longest_in_batch.bit_length())

    def read_prediction(self, case: Shape, cell: Any, reader: Cells) -> Any:
        return reader.anything(cell)

    def read_outcome(self, case: Shape, cell: Any, reader: Cells) -> Any:
        return reader.anything(cell)

    def as_json(self, case: Shape, prediction: Any) -> Any:
        return jsontext.plain(prediction)

    def unwrap(self, case: Shape, answer: Mapping[Any, Any], extras: frozenset[str]) -> Mapping[str, Any] | None:
        """Any dict could be the prediction itself, so only one with "prediction" and extras alone is unwrapped."""
        if answer.keys() - extras != {self.column}:
            return None
        return {**answer, self.field: answer[self.column]}

    def from_model(self, reply: Any, extras: frozenset[str]) -> Any:
        """Any JSON is a prediction, so the key that was asked for is all that tells an answer from a ramble."""
        if not isinstance(reply, dict) or self.column not in reply:
            raise ValueError(f'it has no "{self.column}"')
        return {name: value for name, value in reply.items() if name == self.column or name in extras}

    def json_schema(self, case: Shape) -> None:
        return None
