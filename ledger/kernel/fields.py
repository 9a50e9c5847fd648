"""The field types and small records that events are built from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any, Literal, NotRequired, Protocol

from pydantic import ConfigDict, Field, StringConstraints
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from ledger.kernel import identity

LARGEST = 1e100  # the bound on a custom score, a reward or a numeric value, so that sums and squares stay finite
SEARCH_KIND = "search"  # the kind of a lookup whose event names none
ENTRY_KIND = "bundle"  # the kind of an agent that was handed in as a file

# Only real Gregorian days match, so days and times compare correctly as strings.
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
LookupStatus = Literal["ok", "empty", "degraded", "failed"]
FilterName = Literal["where", "where-not"]
ExclusionName = Literal["due-by", "skip-overlap"]  # the options that leave out cases, once the rows are read
AnchorKind = Literal["tsa", "witness"]

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def digest(source: bytes) -> str:
    """Return the hash that pins a source file. CRLF counts as LF, so that every checkout has the same hash."""
    return sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def differing_files(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    """Each has a hash or the content for every file's name."""
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def lookup_noun(kind: str) -> str:
    """Return what a message calls a lookup of this kind: "search", or for example "series lookup"."""
    return kind if kind == SEARCH_KIND else f"{kind} lookup"


def lookup_nouns(kinds: Iterable[str]) -> tuple[str, str]:
    """Return the singular and the plural in which messages count lookups of these kinds."""
    return ("search", "searches") if set(kinds) == {SEARCH_KIND} else ("lookup", "lookups")


class Shape(Protocol):
    """The fields of a case that decide what a valid prediction is. Both a declaration and a brief have them."""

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
    """The base of records that are decoded strictly: no value is coerced, and an unknown field is an error."""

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
    """How the study is scored. Event 0 sets it, and it never changes."""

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
    """A folder that a sandboxed agent could read. Its contents are not stored."""

    path: Text  # on the operator's machine, and in the sandbox
    beside: Text | None = None  # where it also appeared among the bundle's files


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPins(Strict):
    """Everything that a run records about its agent at the start, and must then keep unchanged.

    `settings` has `samples` for a model, and `gateway` {max_calls, allowed_fields?, allowed_models?} behind the
    gateway. With a source, it has `search` {source, k, recency, reading?, kind?, most}, where `reading` has the options
    for files, and a search has no `kind`. With named sources, `search` is {sources, most}, and each of those has a
    `name` in place of `most`. `most` limits the lookups of one attempt at a case, of all kinds together.
    """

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
    files: dict[Text, Hash] | None = None  # an unbundled agent's other files, by path relative to its main file
    memory: bool = False  # whether it has a folder that goes from case to case

    @property
    def is_entry(self) -> bool:
        """Whether it is an entry in a contest. One whose file was no bundle has only that file's `sha256`."""
        return self.kind == ENTRY_KIND

    @property
    def sources(self) -> dict[str | None, dict[str, Any]]:
        """The settings of each source that it could use, by the run's name for it. An only source may have none."""
        search = (self.settings or {}).get("search")
        if not isinstance(search, dict):
            return {}
        named = search.get("sources")
        if not isinstance(named, list):
            return {None: search}
        return {str(each.get("name")): each for each in named if isinstance(each, dict)}

    @property
    def allowed_fields(self) -> list[str]:
        """The fields that its gateway passed beyond the known ones."""
        return self._gateway_list("allowed_fields")

    @property
    def allowed_models(self) -> list[str]:
        """The only models that its gateway let it call. Empty if it could call any."""
        return self._gateway_list("allowed_models")

    def _gateway_list(self, name: str) -> list[str]:
        """No rule has checked `settings`, so they may hold anything."""
        gateway = (self.settings or {}).get("gateway")
        values = gateway.get(name) if isinstance(gateway, dict) else None
        return [str(value) for value in values] if isinstance(values, list) else []


class LeftOut(TypedDict):
    """The rows that one option left out. Its value is not recorded, since a filter's could give outcomes away."""

    option: Literal[FilterName, ExclusionName]
    column: str  # a filter's column, or else the field that decided
    rows: Count
    by_outcome: bool  # whether the column holds the outcome


class FileRows(TypedDict):
    """What happened to a file's rows, as its declarer reports it. Rows not counted here were declared, now or earlier.

    `cases` counts the new cases: the one whose event carries this record, and those of the events right after it.
    """

    rows: Count
    left_out: list[LeftOut]
    invalid: Count  # the rows that were skipped as invalid
    invalid_outcomes: Count  # those of them that were skipped for their outcome alone
    cases: Count


class ListedDocument(TypedDict):
    """One item that a lookup returned, of whatever kind. Its content is in a blob."""

    id: Text
    indexed_at: Time | None  # when it became available: its index time, or its release time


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
