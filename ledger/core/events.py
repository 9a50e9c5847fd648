"""The events of format 1. docs/format.md describes each field.

A model checks shape alone. Whether a well-formed event is allowed is for `rules.apply` to say.
"""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from ledger import identity

FORMAT = 1
LARGEST = 1e100  # of a custom score or reward, so that sums and squares stay finite

# Only real Gregorian days match, so days and times compare correctly as text.
_LEAP = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)"
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DATE = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DAY = f"(?:{_YEAR}-{_DATE}|{_LEAP}-02-29)"
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"

Day = Annotated[str, StringConstraints(pattern=f"^{_DAY}$")]
Time = Annotated[str, StringConstraints(pattern=f"^{_DAY}T{_CLOCK}Z$")]
Hash = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
Name = Annotated[str, StringConstraints(min_length=1, max_length=1024)]
Text = Annotated[str, StringConstraints(min_length=1)]
PublicKey = Annotated[str, StringConstraints(pattern=identity.PATTERN)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Kind = Literal["binary", "categorical", "custom"]
Mode = Literal["blind", "unblinded", "training"]
Status = Literal["ok", "empty", "degraded", "failed"]

_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Strict:
    __slots__ = ()
    __pydantic_config__ = _STRICT


@dataclass(frozen=True, slots=True, kw_only=True)
class Code(_Strict):
    """A user's scoring function, pinned by the hash of its source file."""

    name: Name
    sha256: Hash
    worst: Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan(_Strict):
    metric: Literal["brier", "log"]
    missing: Literal["uniform", "worst"]
    average_over: Name | None = None
    custom: Code | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Head(_Strict):
    origin: Name
    size: Count
    root: Hash


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent(_Strict):
    """All that a run pins about its agent."""

    kind: Name
    name: Text
    sha256: Hash | None = None
    config: dict[str, Any] | None = None
    settings: dict[str, Any] | None = None
    knowledge_cutoff: Day | None = None
    trained_by: Name | None = None
    reward: Code | None = None


class Shown(TypedDict):
    id: Text
    indexed_at: Time | None


class Usage(TypedDict):
    input: Count
    output: Count


class Counts(TypedDict):
    declared: Count
    voided: Count
    unresolved: Count
    scored: Count
    answered: Count
    imputed: Count


@dataclass(frozen=True, slots=True, kw_only=True)
class Data(_Strict):
    TYPE: ClassVar[str]
    meta: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Created(Data):
    TYPE = "ledger.created"
    format: Annotated[int, Field(ge=FORMAT, le=FORMAT)]
    origin: Annotated[str, StringConstraints(pattern="^[!-*,-~]{1,255}$")]
    creator: PublicKey
    custodian: PublicKey
    plan: Plan
    forked_from: Head | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Granted(Data):
    TYPE = "key.granted"
    key: PublicKey
    label: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Revoked(Data):
    TYPE = "key.revoked"
    key: PublicKey


@dataclass(frozen=True, slots=True, kw_only=True)
class Declared(Data):
    TYPE = "case.declared"
    case: Name
    question: Text
    cutoff: Day
    split: Name
    kind: Kind
    resolves: Day | None = None
    options: tuple[Name, ...] = ()
    queries: tuple[Text, ...] = ()
    group: Name | None = None
    cluster: Name | None = None
    context: dict[str, Any] | None = None
    tags: dict[str, str] | None = None
    inherited: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Voided(Data):
    TYPE = "case.voided"
    case: Name
    reason: Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Sealed(Data):
    TYPE = "outcome.sealed"
    case: Name
    commitment: Hash
    wrapped_key: Text
    ciphertext: Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Revealed(Data):
    TYPE = "outcome.revealed"
    case: Name
    opening: Text
    salt: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Corrected(Data):
    TYPE = "outcome.corrected"
    case: Name
    reason: Text
    outcome: Any = None
    resolved_on: Day | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Overridden(Data):
    TYPE = "custody.overridden"
    reason: Text
    remembered: Head


@dataclass(frozen=True, slots=True, kw_only=True)
class Fetched(Data):
    TYPE = "evidence.fetched"
    case: Name
    set: Name
    query: Text
    as_of: Day
    source: Name
    k: Count
    status: Status
    documents: tuple[Shown, ...]
    texts: Hash | None = None
    withheld: tuple[Shown, ...] = ()
    recency: Name | None = None
    reply: Hash | None = None
    problem: str | None = None
    run: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Reused(Data):
    TYPE = "evidence.reused"
    case: Name
    run: Name
    query: Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Started(Data):
    TYPE = "run.started"
    run: Name
    split: Name
    mode: Mode
    agent: Agent
    evidence: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumed(Data):
    TYPE = "run.resumed"
    run: Name
    split: Name


@dataclass(frozen=True, slots=True, kw_only=True)
class Nominated(Data):
    TYPE = "run.nominated"
    run: Name
    split: Name


@dataclass(frozen=True, slots=True, kw_only=True)
class Closed(Data):
    TYPE = "run.closed"
    run: Name
    split: Name
    abandoned: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Committed(Data):
    TYPE = "prediction.committed"
    case: Name
    run: Name
    probability: float | None = None
    probabilities: dict[str, float] | None = None
    value: Any = None
    confidence: float | None = None
    rationale: str | None = None
    cites: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    samples: tuple[Any, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    transcript: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Failed(Data):
    TYPE = "prediction.failed"
    case: Name
    run: Name
    cause: Name
    message: str
    usage: Usage | None = None
    transcript: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewarded(Data):
    TYPE = "batch.rewarded"
    run: Name
    batch: Hash


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored(Data):
    TYPE = "score.computed"
    run: Name
    split: Name
    kind: Kind
    mode: Mode
    metric: Name
    counts: Counts
    value: float | None = None
    stderr: float | None = None
    worst_case: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Anchored(Data):
    TYPE = "anchor.recorded"
    kind: Literal["tsa", "witness"]
    size: Count
    root: Hash
    receipt: Hash


@dataclass(frozen=True, slots=True)
class Opening(_Strict):
    """What `outcome.revealed` publishes as text."""

    outcome: Any
    resolved_on: Day | None


@dataclass(frozen=True, slots=True)
class Batch(_Strict):
    """The blob of `batch.rewarded`. A malformed prediction is null."""

    cases: list[str]
    predictions: list[Any]
    rewards: list[float]


class Event(TypedDict):
    seq: int
    prev: str
    time: str
    actor: str
    type: str
    data: Any


MODELS: dict[str, type[Data]] = {
    model.TYPE: model
    for model in (
        *(Created, Granted, Revoked, Declared, Voided, Sealed, Revealed, Corrected, Overridden),
        *(Fetched, Reused, Started, Resumed, Nominated, Closed, Committed, Failed, Rewarded),
        *(Scored, Anchored),
    )
}


def _envelope(model: type[Data]) -> Any:
    fields = {"seq": int, "prev": str, "time": Time, "actor": str, "type": Literal[model.TYPE], "data": model}
    return with_config(_STRICT)(TypedDict(model.TYPE, fields))  # type: ignore[operator]


_UNION: Any = reduce(or_, map(_envelope, MODELS.values()))
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[_UNION, Field(discriminator="type")])
decode = _EVENT.validator.validate_json
decode_opening = TypeAdapter(Opening).validator.validate_json
decode_batch = TypeAdapter(Batch).validator.validate_json


def explain(error: ValueError) -> str:
    """The first thing wrong with a value, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors(include_url=False)[0]
    field = ".".join(str(part) for part in first["loc"] if part not in MODELS)[:200]
    problem = "is not in the required form" if first["type"] == "string_pattern_mismatch" else first["msg"]
    return f"{field}: {problem[:200]}" if field else problem[:200]


def is_newer(error: ValidationError) -> bool:
    """Whether an entry failed to decode because a later release wrote it."""
    return any(
        (problem["type"] == "union_tag_invalid" and isinstance(problem["input"].get("type"), str))
        or (problem["type"] == "less_than_equal" and problem["loc"] == (Created.TYPE, "data", "format"))
        for problem in error.errors(include_url=False)
    )
