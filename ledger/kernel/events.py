"""The event types. docs/reference/format.md describes each field.

A model says what an event looks like, and its `TYPE` says who may write it and what it refers to. Whether a
well-formed event is allowed at its place in a history is for `rules.apply` to say.

An event can never be removed. So from format 3, free text that an agent or a server wrote is kept in a blob, which a
published copy can withhold: `rationale_blob`, `message_blob` and `problem_blob` take the place of the plain fields.
"""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum, auto
from typing import Annotated, Any, ClassVar, TypedDict

from pydantic import Field

from ledger.kernel import formats
from ledger.kernel.fields import (
    SEARCH_KIND,
    AgentPins,
    AnchorKind,
    Count,
    Counts,
    Day,
    FileRows,
    Hash,
    Head,
    KindName,
    ListedDocument,
    LookupStatus,
    Mode,
    Name,
    Origin,
    Plan,
    PublicKey,
    Strict,
    Text,
    Time,
    Usage,
)

Format = Annotated[int, Field(ge=formats.OLDEST, le=formats.NEWEST)]


# The fields whose blobs a published copy may withhold, with what each holds. No rule or claim reads these.
WITHHOLDABLE = {
    "texts": "evidence texts",
    "reply": "saved replies",
    "transcript": "transcripts",
    "rationale_blob": "rationales",
    "message_blob": "failure messages",
    "problem_blob": "search errors",
    "entry": "entries",
    "memory": "memories",
}


class Writers(StrEnum):
    """Who may write a type of event. One key can be several of these."""

    CREATOR = auto()
    CUSTODIAN = auto()
    OPERATORS = auto()  # the creator, and the keys whose grants are in force
    ANY_KEY = auto()  # the operators and the custodian


class IndexScope(StrEnum):
    """When a command that reads only part of a ledger loads a type of event. Verification reads them all."""

    STUDY = auto()  # always
    CASE = auto()  # with its case
    SEALS = auto()  # with its case, if the command needs seals
    EVIDENCE = auto()  # with its case, if the command needs evidence
    ANSWERS = auto()  # with its case, if the command needs its run's answers
    NEVER_LOADED = auto()


@dataclass(frozen=True, slots=True)
class EventType:
    """What each event type must declare. No field has a default, so that none can be forgotten for a new type."""

    name: str
    _: KW_ONLY
    writers: Writers
    blobs: tuple[str, ...]  # the fields that name a blob, which must then exist
    keys: tuple[str, ...]  # the fields that introduce a public key, which may then sign commits
    scope: IndexScope


@dataclass(frozen=True, slots=True, kw_only=True)
class Data(Strict):
    """The `data` of an event. No rule depends on `meta`."""

    TYPE: ClassVar[EventType]
    meta: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Created(Data):
    TYPE = EventType(
        "ledger.created", writers=Writers.CREATOR, blobs=(), keys=("creator", "custodian"), scope=IndexScope.STUDY
    )
    format: Format
    origin: Origin
    creator: PublicKey
    custodian: PublicKey
    plan: Plan
    forked_from: Head | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Upgraded(Data):
    """The events after this one are in a newer format. Every writer loads it, so that an older one stops."""

    TYPE = EventType("ledger.upgraded", writers=Writers.ANY_KEY, blobs=(), keys=(), scope=IndexScope.STUDY)
    format: Format


@dataclass(frozen=True, slots=True, kw_only=True)
class Granted(Data):
    TYPE = EventType("key.granted", writers=Writers.CREATOR, blobs=(), keys=("key",), scope=IndexScope.STUDY)
    key: PublicKey
    label: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Revoked(Data):
    TYPE = EventType("key.revoked", writers=Writers.CREATOR, blobs=(), keys=(), scope=IndexScope.STUDY)
    key: PublicKey


@dataclass(frozen=True, slots=True, kw_only=True)
class Declared(Data):
    """A new case. Of the cases that one command declares, only the first has `file`.

    `known_on` is the day on which the outcome is first reported, if that is later than the day on which it `resolves`.
    `inherited` marks a case that a fork copied. Its outcome may be known, so its group counts as given away.
    """

    TYPE = EventType("case.declared", writers=Writers.ANY_KEY, blobs=(), keys=(), scope=IndexScope.CASE)
    case: Name
    question: Text
    cutoff: Day
    split: Name
    kind: KindName
    resolves: Day | None = None
    known_on: Day | None = None
    options: tuple[Name, ...] = ()
    low: float | None = None
    high: float | None = None
    levels: tuple[float, ...] = ()
    queries: tuple[Text, ...] = ()
    group: Name | None = None
    cluster: Name | None = None
    context: dict[str, Any] | None = None
    tags: dict[str, str] | None = None
    inherited: bool = False
    file: FileRows | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Voided(Data):
    TYPE = EventType("case.voided", writers=Writers.ANY_KEY, blobs=(), keys=(), scope=IndexScope.CASE)
    case: Name
    reason: Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Sealed(Data):
    """An encrypted outcome. A verifier needs only the commitment; the other two fields let the custodian open it."""

    TYPE = EventType("outcome.sealed", writers=Writers.CUSTODIAN, blobs=(), keys=(), scope=IndexScope.SEALS)
    case: Name
    commitment: Hash
    wrapped_key: Text
    ciphertext: Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Revealed(Data):
    """An outcome made public. `opening` is an `Opening` as JSON. There is a `salt` only if the outcome was sealed."""

    TYPE = EventType("outcome.revealed", writers=Writers.CUSTODIAN, blobs=(), keys=(), scope=IndexScope.CASE)
    case: Name
    opening: Text
    salt: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Corrected(Data):
    """A revealed outcome is replaced. With no `outcome`, it is withdrawn."""

    TYPE = EventType("outcome.corrected", writers=Writers.CUSTODIAN, blobs=(), keys=(), scope=IndexScope.CASE)
    case: Name
    reason: Text
    outcome: Any = None
    resolved_on: Day | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Overridden(Data):
    """The custodian chose to continue, although this history lacks a reveal that its key remembers making."""

    TYPE = EventType("custody.overridden", writers=Writers.CUSTODIAN, blobs=(), keys=(), scope=IndexScope.NEVER_LOADED)
    reason: Text
    remembered: Head


@dataclass(frozen=True, slots=True, kw_only=True)
class Fetched(Data):
    """Something was looked up as of a case's cutoff. There is a `run` if that run's agent asked for it.

    `lookup` names the kind of lookup, and is left out for a search. The rules treat every kind alike, so any name is
    valid. `k` and `recency` are settings of a search: other kinds have 0 and none.

    `documents` are shown to agents. `withheld` are not, because they became available after the cutoff.
    `corpus` is the SHA-256 of the source's local files. A `live` lookup was made before the cutoff day had ended.

    `source_name` is what the run calls that source, if it names its sources. `top_k` is the agent's own limit on the
    documents, within `k`.
    """

    TYPE = EventType(
        "evidence.fetched",
        writers=Writers.ANY_KEY,
        blobs=("texts", "reply", "problem_blob"),
        keys=(),
        scope=IndexScope.EVIDENCE,
    )
    case: Name
    set: Name
    query: Text
    as_of: Day
    source: Name
    k: Count
    status: LookupStatus
    documents: tuple[ListedDocument, ...]
    texts: Hash | None = None
    withheld: tuple[ListedDocument, ...] = ()
    recency: Name | None = None
    reply: Hash | None = None
    problem: str | None = None
    problem_blob: Hash | None = None
    run: Name | None = None
    corpus: Hash | None = None
    live: bool = False
    lookup: Name | None = None
    source_name: Name | None = None
    top_k: Count | None = None

    @property
    def kind(self) -> str:
        return self.lookup or SEARCH_KIND


@dataclass(frozen=True, slots=True, kw_only=True)
class Reused(Data):
    """An agent was served a lookup that its evidence set already had. `search` is the number of that lookup's event."""

    TYPE = EventType("evidence.reused", writers=Writers.OPERATORS, blobs=(), keys=(), scope=IndexScope.ANSWERS)
    case: Name
    run: Name
    query: Text
    search: Count | None = None
    lookup: Name | None = None

    @property
    def kind(self) -> str:
        return self.lookup or SEARCH_KIND


@dataclass(frozen=True, slots=True, kw_only=True)
class Started(Data):
    """A run starts on a split. `stored` is the blob that reproduction needs: a pinned bundle, or a pinned prompt.
    A bundle that was handed in is under `entry` instead, where a published copy can withhold it.

    `version_of` names the first version of a run whose agent was edited, and `factors` is its place in a matrix of
    runs. Both count from the run's first start alone.
    """

    TYPE = EventType(
        "run.started", writers=Writers.OPERATORS, blobs=("stored", "entry"), keys=(), scope=IndexScope.STUDY
    )
    run: Name
    split: Name
    mode: Mode
    agent: AgentPins
    evidence: Name | None = None
    stored: Hash | None = None
    entry: Hash | None = None
    version_of: Name | None = None
    factors: dict[Name, str] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumed(Data):
    TYPE = EventType("run.resumed", writers=Writers.OPERATORS, blobs=(), keys=(), scope=IndexScope.NEVER_LOADED)
    run: Name
    split: Name


@dataclass(frozen=True, slots=True, kw_only=True)
class Nominated(Data):
    """The run becomes the primary run of its split."""

    TYPE = EventType("run.nominated", writers=Writers.OPERATORS, blobs=(), keys=(), scope=IndexScope.STUDY)
    run: Name
    split: Name


@dataclass(frozen=True, slots=True, kw_only=True)
class Registered(Data):
    """The primary analysis: the run that the study is about, its rival, and the cases on which they are compared.

    Neither run need have started. `where` has the values that each tag may have. `split` is a name or a pattern.
    """

    TYPE = EventType("analysis.registered", writers=Writers.OPERATORS, blobs=(), keys=(), scope=IndexScope.STUDY)
    run: Name
    against: Name | None = None
    where: dict[Name, tuple[str, ...]] | None = None
    split: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Applied(Data):
    """A version of a study file is about to change the ledger. `stored` is the blob with its text."""

    TYPE = EventType("study.applied", writers=Writers.ANY_KEY, blobs=("stored",), keys=(), scope=IndexScope.STUDY)
    name: Name
    stored: Hash


@dataclass(frozen=True, slots=True, kw_only=True)
class Closed(Data):
    TYPE = EventType("run.closed", writers=Writers.ANY_KEY, blobs=(), keys=(), scope=IndexScope.STUDY)
    run: Name
    split: Name
    abandoned: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Committed(Data):
    """The prediction is in `probability`, `probabilities`, `quantiles` or `value`: the `field` of its case's kind.

    `interpolated` is how many of the quantiles the forecaster did not give, but were filled in between those it did.
    `made_at` is when an imported prediction was made, according to its file. For an aggregate, it is the latest time.
    `reused` names the other runs whose recorded model replies it rests on. Its `usage` leaves those replies out.

    In a run with a memory, the agent began with the memory as the case `memory_from` left it, or else with an empty
    one. `memory` is the blob of what it then changed, if anything.
    """

    TYPE = EventType(
        "prediction.committed",
        writers=Writers.OPERATORS,
        blobs=("rationale_blob", "transcript", "memory"),
        keys=(),
        scope=IndexScope.ANSWERS,
    )
    case: Name
    run: Name
    probability: float | None = None
    probabilities: dict[str, float] | None = None
    quantiles: dict[str, float] | None = None
    value: Any = None
    interpolated: Count | None = None
    made_at: Time | None = None
    confidence: float | None = None
    rationale: str | None = None
    rationale_blob: Hash | None = None
    cites: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    samples: tuple[Any, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    transcript: Hash | None = None
    reused: tuple[Name, ...] = ()
    memory_from: Name | None = None
    memory: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Failed(Data):
    TYPE = EventType(
        "prediction.failed",
        writers=Writers.ANY_KEY,
        blobs=("message_blob", "transcript"),
        keys=(),
        scope=IndexScope.ANSWERS,
    )
    case: Name
    run: Name
    cause: Name
    message: str | None = None
    message_blob: Hash | None = None
    usage: Usage | None = None
    transcript: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewarded(Data):
    """An episode's batch has one prediction. Its `lookups` are the events of the lookups that it was served."""

    TYPE = EventType(
        "batch.rewarded",
        writers=Writers.OPERATORS,
        blobs=("batch", "transcript"),
        keys=(),
        scope=IndexScope.NEVER_LOADED,
    )
    run: Name
    batch: Hash
    lookups: tuple[Count, ...] | None = None
    transcript: Hash | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored(Data):
    TYPE = EventType("score.computed", writers=Writers.ANY_KEY, blobs=(), keys=(), scope=IndexScope.NEVER_LOADED)
    run: Name
    split: Name
    kind: KindName
    mode: Mode
    metric: Name
    counts: Counts
    value: float | None = None
    stderr: float | None = None
    worst_case: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Anchored(Data):
    """A time stamp or a witness's cosignature for the first `size` events."""

    TYPE = EventType(
        "anchor.recorded", writers=Writers.ANY_KEY, blobs=("receipt",), keys=(), scope=IndexScope.NEVER_LOADED
    )
    kind: AnchorKind
    size: Count
    root: Hash
    receipt: Hash


MODELS: dict[str, type[Data]] = {
    model.TYPE.name: model
    for model in (
        Created,
        Upgraded,
        Granted,
        Revoked,
        Declared,
        Voided,
        Sealed,
        Revealed,
        Corrected,
        Overridden,
        Fetched,
        Reused,
        Started,
        Resumed,
        Nominated,
        Registered,
        Applied,
        Closed,
        Committed,
        Failed,
        Rewarded,
        Scored,
        Anchored,
    )
}


class Event(TypedDict):
    """A decoded entry. Its `data` is an instance of the model for its `type`."""

    seq: int
    prev: str
    time: str
    actor: str
    type: str
    data: Any


@dataclass(frozen=True, slots=True)
class Opening(Strict):
    """What `outcome.revealed` publishes, as a JSON string."""

    outcome: Any
    resolved_on: Day | None


@dataclass(frozen=True, slots=True)
class Batch(Strict):
    """The blob of `batch.rewarded`. A malformed prediction is null."""

    cases: list[str]
    predictions: list[Any]
    rewards: list[float]
