"""The report's words for claims and metrics, and its number formats. They are for a reader with no command line."""

from collections.abc import Sequence
from math import floor
from typing import NamedTuple

from ledger.kernel.codes import ClaimName
from ledger.kernel.fields import Mode
from ledger.kernel.state import Role, RunOnSplit
from ledger.scoring.metrics import Metric
from ledger.verdict.policy import Policy
from ledger.views.verdict import Checker

_NONE = "\N{EN DASH}"
THE_MAKER = Checker("The maker of this page", trusts="the maker of this page trusts")  # the reader made no choices

# Where a case can end up for a run.
ENDS = {
    "answered": "forecast and scored",
    "imputed": "not answered, and scored by a fixed rule",
    "waiting": "its run is still open",
    "sealed": "its outcome is fixed but still hidden, so not scored",
    "unresolved": "no outcome, so not scored",
    "voided": "taken out, so not scored",
}


class WordedClaim(NamedTuple):
    clause: str  # that follows "The ledger shows that"
    meaning: str  # if it is proved
    left_open: str  # if it is not


_CLAIMS = {
    ClaimName.INTEGRITY: WordedClaim(
        "the record matches its signatures",
        "Every step of the study is an event, chained to the one before and signed. "
        "Nobody who lacks the keys has changed, dropped or reordered one.",
        "The record is damaged or was tampered with, so nothing in it can be relied on.",
    ),
    ClaimName.ORDER: WordedClaim(
        "blind forecasts were recorded before their outcomes were revealed",
        "In this ledger, each forecast of a blind run comes before the event that revealed its outcome. "
        "That does not show that nobody knew the outcome from elsewhere.",
        "Nothing shows that a forecast here was recorded before its outcome was revealed.",
    ),
    ClaimName.ACCOUNTING: WordedClaim(
        "no finished run dropped a case",
        "For every case that it took on, each finished run has a forecast or a recorded failure, "
        "or else the case was voided in the open.",
        "Nothing shows that a run has dealt with all its cases.",
    ),
    ClaimName.CUTOFF: WordedClaim(
        "the saved evidence shown to runs is dated within each cutoff",
        "Every saved document that a run could be shown is dated no later than its case's cutoff, "
        "which is the day as of which the question is asked. The dates are those that the source gave.",
        "Nothing shows that the runs read only what was known at the cutoff, "
        "which is the day as of which a question is asked.",
    ),
    ClaimName.SCORES: WordedClaim(
        "the recorded scores follow from the forecasts",
        "Each recorded score was worked out again from the forecasts and outcomes, and came out the same.",
        "No recorded score is confirmed.",
    ),
    ClaimName.COMPLETE: WordedClaim(
        "the blind tests on held-out cases were carried to their end",
        "Wherever a blind run took on held-out cases, every run has ended, and no case lacks an outcome or was voided "
        "late. That says nothing of held-out cases that no blind run took on.",
        "Nothing shows that a blind run took on held-out cases, and that all of those were seen to their end. "
        "A study that stops when it looks good can flatter.",
    ),
    ClaimName.SIGNER: WordedClaim(
        "the ledger comes from a known key",
        "It was made with a key that the maker of this page named as trusted.",
        "Nothing shows who made the ledger. That takes their public key, which you would get from them.",
    ),
    ClaimName.ANCHORED: WordedClaim(
        "the history was not rewritten",
        "The ledger is unchanged since a fingerprint of it was kept outside it, "
        "by a witness or by the maker of this page.",
        "Whoever holds the key could have rewritten the ledger, or cut off its end. "
        "Only a fingerprint that was kept outside it rules that out.",
    ),
    ClaimName.CUSTODY: WordedClaim(
        "a separate custodian, and not whoever ran the study, kept the blind held-out runs' outcomes sealed",
        "Wherever a blind run took on held-out cases, a custodian's key had sealed their outcomes before the first "
        "run. So the operator, who ran the study, could not open them in this ledger. "
        "The maker of this page named that key as trusted.",
        "Nothing shows that anyone kept the outcomes from the operator, who ran the study.",
    ),
    ClaimName.REFEREED: WordedClaim(
        "a referee, and not their authors, ran the blind held-out runs",
        "Each was handed in as a file, and run in the sandbox by a key that the maker of this page named as trusted. "
        "The cases, the evidence and the outcomes came from trusted keys too.",
        "Nothing shows that anyone but the agents' own authors ran them.",
    ),
    ClaimName.PROSPECTIVE: WordedClaim(
        "the finished blind held-out runs came before the events that they forecast",
        "An outside time stamp covers each finished blind run on held-out cases, from before the days that are given "
        "for its events. That says nothing of other runs. The maker of this page named the stamp's source as trusted.",
        "The events may already have happened when the forecasts were made, as they have in any backtest.",
    ),
    ClaimName.REPRODUCED: WordedClaim(
        "the blind held-out runs give the same forecasts when they are run again",
        "Their agents were run again from the record when this page was made. That says nothing of other runs.",
        "That each forecast came from the agent that is named for it is the operator's word.",
    ),
}


def claims_in_words(policy: Policy) -> dict[str, WordedClaim]:
    """The page's maker can relax `complete`, and its words must then promise less."""
    claims = {name.value: words for name, words in _CLAIMS.items()}
    excused = []
    if policy.due is not None:
        excused.append(f"cases due after {policy.due}")
    if policy.max_missing:
        excused.append(f"up to {100 * policy.max_missing:g}% of cases missing")
    if excused:
        strict = claims[ClaimName.COMPLETE]
        claims[ClaimName.COMPLETE] = strict._replace(
            clause=f"{strict.clause}, apart from {' and '.join(excused)}",
            meaning=f"The maker of this page excused those. Of the others, this holds: {strict.meaning}",
        )
    return claims


class WordedMetric(NamedTuple):
    name: str
    meaning: str


_METRICS = {
    "brier": WordedMetric("Brier score", "the squared error of the probabilities, where 0 is perfect"),
    "log": WordedMetric(
        "log score", "a penalty that soars as less probability goes to what happened, where 0 is perfect"
    ),
    "scaled-wis": WordedMetric(
        "scaled interval score",
        "the error of the forecast intervals as a share of each case's range, where 0 is perfect",
    ),
}


def metric_in_words(metric: Metric) -> WordedMetric:
    if metric.is_custom:
        return WordedMetric("custom score", "given by the operator's own function")
    return _METRICS[metric.name]


def missing_answer(metric: Metric) -> str:
    """Say what a missing answer counts as."""
    return "an even guess" if metric.imputes_uniform else "the worst score"


def mode_marks(mode: Mode, role: Role) -> list[str]:
    """Return what to say of a run's mode beside its name. Being unblinded matters only on held-out cases."""
    return ["unblinded"] if mode == "unblinded" and role == "held-out" else []


def run_marks(run: RunOnSplit) -> list[str]:
    """Return what a reader must know of a run on a split: that it is unblinded, open or abandoned."""
    progress = [] if run.progress == "closed" else [run.progress]
    return [*mode_marks(run.mode, run.split.role), *progress]


def series(clauses: Sequence[str], conjunction: str) -> str:
    """Join clauses as in "a; b; and c". A clause may have commas of its own."""
    *others, last = clauses
    return f"{'; '.join(others)}; {conjunction} {last}" if others else last


def number(value: float | None, form: str) -> str:
    return _NONE if value is None else format(value, form)


def score(value: float | None) -> str:
    """Format to four decimals, or to more where a small score would read as zero."""
    if value is not None and 0 < abs(value) < 0.001:
        return f"{value:.1e}" if abs(value) < 1e-6 else f"{value:.{_decimals(value)}f}"
    return number(value, ",.4f")


def _decimals(value: float) -> int:
    """Return how many decimals give two significant digits."""
    return 1 - int(f"{value:e}".partition("e")[2])


def interval(ci: list[float]) -> str:
    low, high = ci
    return f"{score(low)} to {score(high)}"


def coverage(share: float) -> str:
    """Format as a percentage, rounded down so that one missing answer does not round away."""
    return f"{floor(1000 * share + 1e-9) / 10:g}%"
