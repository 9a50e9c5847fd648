"""Metrics that the ledger does not pin, which `replay` tries on custom cases.

Such a metric never enters the state, so it can neither pass for the plan's nor confirm a recorded score. It declares
no worst score. A case that is unanswered, or on which it fails, therefore gets no score at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from ledger.kernel.state import State
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring.metrics import Metric, Scorer, checked_score
from ledger.scoring.scores import CaseScore
from ledger.secrets.redaction import Redactor
from ledger.settings.model import Spec
from ledger.verdict.pooling import PooledRun


@dataclass(frozen=True)
class UnpinnedMetric:
    metric: Metric  # for its rows. Its name is never that of the plan's metric
    function: Scorer
    notes: Notes

    def rescore(self, cases: Sequence[CaseScore], run: PooledRun) -> list[CaseScore]:
        """Return the run's cases with this metric's scores, and warn of those that should have one and do not."""
        rescored = []
        errors: dict[str, Exception] = {}
        for each in cases:
            score = None
            if each.status == "answered":
                try:
                    score = checked_score(self.function, each.prediction, each.case.outcome)
                except Exception as error:
                    errors[each.case.id] = error
            rescored.append(each._replace(score=score))
        self._warn_of_gaps(run, [each.case.id for each in cases if each.status == "imputed"], errors)
        return rescored

    def _warn_of_gaps(self, run: PooledRun, unanswered: list[str], errors: dict[str, Exception]) -> None:
        gaps = []
        if unanswered:
            gaps.append(f"the run did not answer {count(len(unanswered), 'case')} ({some(unanswered)})")
        if errors:
            first = next(iter(errors.values()))
            reason = Redactor.of_environment().message(f"{type(first).__name__}: {first}")
            gaps.append(f"the metric failed on {count(len(errors), 'case')} ({some(errors)}), first with {reason:.200}")
        if gaps:
            self.notes.warn(
                f'"{self.metric.name}" gives run "{run.name}" no value: {", and ".join(gaps)}. It has no worst score '
                "to count in their place, and a mean of the rest could flatter the run. --per-case has the rest."
            )


def load_unpinned(specs: Sequence[Spec], state: State, runs: Sequence[PooledRun], notes: Notes) -> list[UnpinnedMetric]:
    """Load these functions, and say what they are. If the runs have no custom case, none is loaded."""
    if not specs:
        return []
    from ledger.usercode import loading  # most replays run no code of the user's

    codes = [loading.find(spec) for at, spec in enumerate(specs) if spec not in specs[:at]]
    planned = next((state.metric(kind) for run in runs for kind in run.kinds() if state.metric(kind).is_custom), None)
    if planned is None:
        notes.warn(
            f"{some(code.label for code in codes)} was not run. --scorer is for custom cases, and no score here has "
            "any. For other cases, pass --metric."
        )
        return []

    metrics: list[UnpinnedMetric] = []
    for code in codes:
        name = code.name
        if name == planned.name:
            name += " (not pinned)"
            notes.warn(
                f'{code.label} (SHA-256 {code.sha256}) is not the "{planned.name}" that the plan pins, though it has '
                "that name. For the plan's scores, pass the file as it was then."
            )
        if any(name == other.metric.name for other in metrics):
            name += f" #{len(metrics) + 1}"
        notes.info(
            f'The ledger does not pin {code.label}, so the rows of "{name}" are exploratory, and confirm nothing.'
        )
        metric = Metric(name=name, function=None, worst=inf, imputes_uniform=False, is_custom=True)
        metrics.append(UnpinnedMetric(metric, loading.UserScorer(code), notes))
    if planned.function is None:
        notes.info(f"The plan's metric is not shown. For that, also pass --scorer FILE.py:{planned.name}.")
    return metrics
