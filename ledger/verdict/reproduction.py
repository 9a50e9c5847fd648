"""The results of running agents again, for the claim `reproduced`. The caller runs them, and passes the results in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.replay import Replay
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import count
from ledger.scoring import baselines
from ledger.verdict.subject import Subject, with_mean_members


class Mismatch(NamedTuple):
    case: str
    has_diverged: bool  # it asked for something unrecorded, or failed. Otherwise it gave another prediction
    message: str


@dataclass
class Reproduction:
    """The result of running one run again, on one split."""

    run: RunOnSplit
    obstacle: str | None = None  # why it cannot be run again at all
    matched: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    model_replies: int = 0  # that were served from the record
    has_mounts: bool = False  # whether the auditor supplied any
    hints: list[str] = field(default_factory=list)  # how this machine differs from the operator's


Reproducer = Callable[[Replay, Sequence[RunOnSplit]], list[Reproduction]]


def runs_to_reproduce(state: State, subject: Subject) -> list[RunOnSplit]:
    """Return the run that the auditor names, or else the blind held-out runs."""
    if subject.run is None:
        runs = subject.held_out_blind_runs()
    else:
        runs = [run for run in subject.runs if run.mode != "training"]
    return with_mean_members([run for run in runs if run.predictions])


def mismatches(reproductions: Sequence[Reproduction]) -> Iterator[Finding]:
    for each in reproductions:
        if each.mismatches:
            first = each.mismatches[0]
            many = count(len(each.mismatches), "prediction")
            sentences = [f'{each.run} has {many} that did not reproduce. For "{first.case}", {first.message}.']
            cases = [mismatch.case for mismatch in each.mismatches]
            seq = each.run.predicted_at[first.case]
            yield Finding(Code.NOT_REPRODUCED, " ".join(sentences + each.hints), seq, first.case, cases=cases)


def why_not_reproduced(reproductions: Sequence[Reproduction] | None) -> str | None:
    """Return the reason, or None if every prediction of those runs was made again, and matched."""
    if reproductions is None:
        return "no agent was run again: that takes `verify --reproduce`"
    if not reproductions:
        return "there is no prediction to reproduce"
    for each in reproductions:
        if each.obstacle is not None:
            return f"{each.run} {each.obstacle}"
        if each.matched != len(each.run.predictions):
            return f"only {count(each.matched, 'prediction')} of {each.run} matched"
    return None


def what_was_reproduced(reproductions: Sequence[Reproduction]) -> str:
    """Describe what was reproduced, and all that still rests on the operator's word."""
    matched = sum(each.matched for each in reproductions)
    runs = count(len({each.run.name for each in reproductions}), "run")
    parts = [f"{count(matched, 'prediction')} of {runs}, made again on this machine"]
    if replies := sum(each.model_replies for each in reproductions):
        parts.append(f"from {count(replies, 'model reply', 'model replies')} as the operator recorded them")
    if any(each.has_mounts for each in reproductions):
        parts.append("with the mounts that you gave")
    if any(each.run.agent.kind == baselines.COLUMN for each in reproductions):
        parts.append("from a column that the operator supplied")
    if unanswered := sum(len(each.run.unanswered()) for each in reproductions):
        parts.append(f"leaving out {count(unanswered, 'case')} with no prediction")
    return ", ".join(parts)
