"""The row type of each audit table. SQL and the manual take the columns' order and types from here.

A new column goes last, so that `export` still knows a file that an earlier release wrote.
"""

from typing import Any, Literal, TypedDict

from ledger.kernel.fields import KindName, LookupStatus, Mode
from ledger.kernel.state import CaseProgress, Role, RunProgress

EndedAs = Literal["predicted", "failed", "voided"]
AccountedAs = Literal["answered", "imputed", "unresolved", "voided", "waiting"]


class CaseRow(TypedDict):
    """A case."""

    id: str
    split: str
    role: Role
    kind: KindName
    question: str
    cutoff: str
    resolves: str | None
    options: list[str] | None
    case_group: str
    cluster: str
    context: dict[str, Any] | None
    tags: dict[str, str] | None
    state: CaseProgress
    outcome: Any
    declared_seq: int
    sealed_seq: int | None
    revealed_seq: int | None
    voided_seq: int | None
    void_reason: str | None
    low: float | None
    high: float | None
    levels: list[float] | None
    known_on: str | None


class EvidenceRow(TypedDict):
    """A document that a lookup found, or a lookup that found none."""

    seq: int
    case_id: str
    evidence_set: str
    run: str | None  # if its agent asked for the lookup
    query: str
    as_of: str
    source: str
    status: LookupStatus
    problem: str | None
    rank: int | None
    document_id: str | None
    indexed_at: str | None
    shown: bool | None  # false if it was indexed too late to show
    title: str | None
    url: str | None
    text: str | None
    k: int
    recency: str | None
    corpus: str | None
    live: bool
    text_withheld: bool
    lookup: str
    source_name: str | None
    fields: dict[str, Any] | None


class RunRow(TypedDict):
    """A run on one split."""

    run: str
    split: str
    role: Role
    mode: Mode
    state: RunProgress
    is_primary: bool
    agent_kind: str
    agent: str
    sha256: str | None
    config: dict[str, Any] | None
    settings: dict[str, Any] | None
    knowledge_cutoff: str | None
    trained_by: str | None
    evidence_set: str | None
    started_seq: int
    closed_seq: int | None
    predicted: int
    failed: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None
    bundle: str | None
    mounts: list[str] | None
    factors: dict[str, str] | None
    version_of: str | None


class PredictionRow(TypedDict):
    """A prediction, except those of training runs."""

    seq: int
    time: str
    run: str
    split: str
    case_id: str
    mode: Mode
    probability: float | None
    probabilities: dict[str, float] | None
    prediction: Any
    outcome: Any
    score: float | None
    confidence: float | None
    rationale: str | None
    cites: list[str] | None
    unseen: list[str] | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    transcript: str | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    transcript_withheld: bool
    made_at: str | None
    memory_from: str | None
    memory: str | None


class RewardRow(TypedDict):
    """A prediction that a training run was rewarded for."""

    seq: int
    position: int  # in its batch, from 0
    time: str
    run: str
    split: str
    case_id: str
    prediction: Any  # None if it was malformed
    reward: float
    is_replayed: bool  # false for a custom metric with no scorer given. The figures are then the operator's word
    lookups: list[int] | None  # of an episode: the `seq` of each in the table `evidence`
    transcript: str | None
    transcript_withheld: bool


class OutcomeRow(TypedDict):
    """A reveal or a correction."""

    seq: int
    time: str
    case_id: str
    outcome: Any
    resolved_on: str | None
    is_correction: bool
    reason: str | None
    is_current: bool


class ScoreRow(TypedDict):
    """A recorded score, or a current one that is not yet recorded."""

    seq: int | None
    run: str
    split: str
    kind: KindName
    mode: Mode
    metric: str
    value: float | None
    stderr: float | None
    worst_case: float | None
    declared: int
    voided: int
    unresolved: int
    scored: int
    answered: int
    imputed: int
    is_current: bool
    is_replayed: bool  # false for a custom metric with no scorer given. The figures are then the operator's word
    average_over: str | None
    unclipped: float | None


class TimelineRow(TypedDict):
    """A case in a run, or a case that has no run."""

    case_id: str
    split: str
    case_group: str
    run: str | None
    mode: Mode | None
    declared_seq: int
    sealed_seq: int | None
    predicted_seq: int | None
    revealed_seq: int | None
    access_seq: int | None  # the first reveal of any case in its group
    before_access: bool | None


class AccountingRow(TypedDict):
    """A case in a run, with its score and its weight in that run's score."""

    run: str
    split: str
    mode: Mode
    run_state: RunProgress
    case_id: str
    ended_as: EndedAs | None
    seq: int | None
    cause: str | None
    counted_as: AccountedAs
    score: float | None
    kind: KindName
    tags: dict[str, str] | None
    weight: float | None  # these sum to 1 for each run, split and kind
