"""The fields of a statement. docs/publishing.md describes them.

Every one is recomputed when it is checked, so none is a message: a later release may word those otherwise.
"""

import json
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic import AliasPath, BaseModel, Field

from ledger.kernel import jsontext
from ledger.kernel.codes import Severity
from ledger.kernel.decoding import explain
from ledger.kernel.fields import Counts, KindName, Mode
from ledger.kernel.state import Role, RunProgress
from ledger.scoring.metrics import Figures

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:eval-ledger:score:v1"
MAX_STATEMENT = 32 * 1024 * 1024  # bytes


class AttestedCaveat(TypedDict):
    code: str
    severity: Severity
    cases: int | None  # how many it is about, if it is about cases


class AttestedRun(TypedDict):
    run: str
    mode: Mode
    primary: bool
    agent: dict[str, Any]  # its pins, as `run.started` has them
    evidence: str | None


class AttestedRival(AttestedRun):
    different_evidence: int  # the cases on which the two runs were briefed differently
    failed_searches: int  # the cases on which a search of its own failed or was degraded
    caveats: list[AttestedCaveat]  # those that it adds to the attested run's


class AttestedDifference(TypedDict):
    """The rival's own score, and the attested run's less that."""

    value: float | None
    counts: Counts
    uncorrected: float | None
    uniform: float | None  # what uniform answers score, by which to judge the rival
    difference: float | None
    stderr: float | None
    ci: list[float] | None
    p_value: float | None


class AttestedScore(Figures):
    kind: KindName
    custom_metric: bool
    ci: list[float] | None
    clusters: int
    uncorrected: float | None  # the value if every case still had its first outcome
    against: AttestedDifference | None


class OtherRun(TypedDict):
    run: str
    split: str
    mode: Mode
    state: RunProgress
    predictions: int
    same_questions: bool  # whether its split has any of the attested questions


class OtherSplit(TypedDict):
    split: str
    cases: int


class Predicate(AttestedRun):
    size: int
    splits: list[str]
    role: Role
    average_over: str | None
    missing: Literal["uniform", "worst"]
    scorer: dict[str, Any] | None  # the pin of a custom metric
    scores: list[AttestedScore]  # one for each kind of case
    against: AttestedRival | None
    other_runs: list[OtherRun]
    other_splits: list[OtherSplit]
    caveats: list[AttestedCaveat]


class StatementSubject(TypedDict):
    name: str  # the ledger's origin
    digest: dict[Literal["sha256"], str]  # the root of its first `size` events


class Statement(TypedDict):
    _type: str
    subject: list[StatementSubject]
    predicateType: str
    predicate: Predicate


class Cited(BaseModel, strict=True, frozen=True):
    """The fields that say what a statement is about. All the others follow from these and the ledger."""

    origin: str = Field(validation_alias=AliasPath("subject", 0, "name"))
    root: str = Field(validation_alias=AliasPath("subject", 0, "digest", "sha256"))
    size: int = Field(validation_alias=AliasPath("predicate", "size"), strict=False)  # protobuf writes 50 as 50.0
    run: str = Field(validation_alias=AliasPath("predicate", "run"))
    splits: list[str] = Field(validation_alias=AliasPath("predicate", "splits"), min_length=1)
    against: str | None = Field(None, validation_alias=AliasPath("predicate", "against", "run"))


class SuppliedStatement(NamedTuple):
    cited: Cited
    stated: Any  # the whole of it, as JSON data


def parse_statement(raw: bytes) -> SuppliedStatement:
    """Raises ValueError."""
    if len(raw) > MAX_STATEMENT:
        raise ValueError("it is over the limit of 32 MiB")
    stated = jsontext.loads(raw.decode(json.detect_encoding(raw)).encode())
    if not isinstance(stated, dict) or stated.get("_type") != STATEMENT_TYPE:
        raise ValueError("it is no bare in-toto statement")
    if stated.get("predicateType") != PREDICATE_TYPE:
        raise ValueError(f"its predicateType is not {PREDICATE_TYPE}, so another program or a later release wrote it")
    try:
        return SuppliedStatement(Cited.model_validate(stated), stated)
    except ValueError as error:
        raise ValueError(explain(error)) from None
