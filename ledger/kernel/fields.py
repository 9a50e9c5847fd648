"""The values and small records of which events are made."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any, Literal, NotRequired, Protocol

from pydantic import ConfigDict, Field, StringConstraints
from typing_extensions import TypedDict  # before Python 3.12, pydantic takes no other

from ledger.kernel import identity

LARGEST = 1e100  # of a custom score, a reward or a numeric value, so that sums and squares stay finite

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
Origin = Annotated[str, StringConstraints(pattern="^[!-*,-~]{1,255}$")]  # printable ASCII but space and "+"
KindName = Literal["binary", "categorical", "custom", "numeric"]
Mode = Literal["blind", "unblinded", "training"]
SearchStatus = Literal["ok", "empty", "degraded", "failed"]
FilterName = Literal["where", "where-not"]
AnchorKind = Literal["tsa", "witness"]

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def digest(source: bytes) -> str:
    """The hash that pins a source file. Line ends do not count, so that any checkout has the same one."""
    return sha256(source.replace(b"\r\n", b"\n")).hexdigest()


class Shape(Protocol):
    """What a kind needs to know of a case. A declaration has it, and so does a brief."""

    @property
    def kind(self) -> KindName: ...
    @property
    def options(self) -> tuple[str, ...]: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...
    @property
    def levels(self) -> tuple[float, ...]: ...


class Strict:
    """Decoding one of these converts no value, and refuses an unknown field."""

    __slots__ = ()
    __pydantic_config__ = STRICT


@dataclass(frozen=True, slots=True, kw_only=True)
class PinnedFunction(Strict):
    """A user's scoring function, pinned by the hash of its source file."""

    name: Name
    sha256: Hash
    worst: Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan(Strict):
    """How the study is scored. Event 0 fixes it for good."""

    metric: Literal["brier", "log"]
    missing: Literal["uniform", "worst"]
    average_over: Name | None = None
    custom: PinnedFunction | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Head(Strict):
    """A checkpoint as an event records it: a ledger as it stood after its first `size` events."""

    origin: Name
    size: Count
    root: Hash


@dataclass(frozen=True, slots=True, kw_only=True)
class Mount(Strict):
    """A folder that a sandboxed agent could read, and that is not stored."""

    path: Text  # on the operator's machine, and in the sandbox
    beside: Text | None = None  # where it also lay among the bundle's files


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPins(Strict):
    """All that a run pins about its agent."""

    kind: Name
    name: Text
    sha256: Hash | None = None
    config: dict[str, Any] | None = None
    settings: dict[str, Any] | None = None
    knowledge_cutoff: Day | None = None
    trained_by: Name | None = None
    reward: PinnedFunction | None = None
    bundle: Hash | None = None  # of a sandboxed agent
    mounts: tuple[Mount, ...] = ()
    files: dict[Text, Hash] | None = None  # the others of an agent with no bundle, by their paths from its main file


class LeftOut(TypedDict):
    """The rows that one filter left out. Its value is not recorded, since that could give outcomes away."""

    option: FilterName
    column: str
    rows: Count
    by_outcome: bool  # whether the column holds the outcome


class FileRows(TypedDict):
    """What became of a file's rows, by the declarer's word. The rest of them were declared, now or before."""

    rows: Count
    left_out: list[LeftOut]
    invalid: Count  # rows
    invalid_outcomes: Count  # those of them that were skipped for their outcome alone
    cases: Count  # that were new: the one whose event has this, and those of the events right after it


class ListedDocument(TypedDict):
    id: Text
    indexed_at: Time | None


class Usage(TypedDict):
    """Tokens, and their cost in US dollars. `cached` is a part of `input`, and `reasoning` of `output`."""

    input: Count
    output: Count
    cached: NotRequired[Count]
    reasoning: NotRequired[Count]
    cost: NotRequired[Annotated[float, Field(ge=0, le=LARGEST)]]


class Counts(TypedDict):
    """declared = voided + unresolved + scored, and scored = answered + imputed."""

    declared: Count
    voided: Count
    unresolved: Count
    scored: Count
    answered: Count
    imputed: Count
