"""Attestations: a cited score as an in-toto statement, which anyone can recompute from the ledger.

`ledger attest` writes what `statement_of` returns. `Statement` has its fields. Every field is recomputed
when a statement is confirmed, so none is a message: a later release may word those differently.

A statement is confirmed in this order:

1. The ledger has the statement's origin, and its first `size` events have the statement's root.
2. The statement is recomputed from those events alone. Every field must agree, and none may be added or missing.
3. Its scores are recomputed once more, from all the events. If they differ now, the statement is stale.

A statement holds facts only, so that no change to a heuristic can make an honest one fail. Version 1 also listed
caveats, which are skipped, and had other formulas. It is confirmed by those.

Nobody signs a statement, so it proves nothing about who made the ledger, or when: it anchors nothing.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from math import isclose
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import AliasPath, BaseModel, Field, TypeAdapter

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.decoding import explain
from ledger.kernel.errors import Finding, InputError, RuleBroken, Unverified
from ledger.kernel.fields import AgentPins, Counts, KindName, Mode, PinnedFunction
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.replay import Replay
from ledger.kernel.state import Role, RunProgress, State, Where
from ledger.kernel.text import count
from ledger.scoring import baselines
from ledger.scoring.intervals import all_possible_scores, paired_estimate, score_estimate, unpadded
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Figures, Metric
from ledger.scoring.scores import CaseScore, average, counts_of, figures, score_of, scored
from ledger.verdict.analysis import AnalysisDict, Choice, analysis_of, as_dict, chosen_afterwards, subset_as_dict
from ledger.verdict.evidence import cases_with_a_failed_search, differing_evidence
from ledger.verdict.names import hosts_of, require_subset, run_named
from ledger.verdict.pooling import (
    PooledRun,
    default_splits,
    named_runs,
    names_of,
    needs_scorer,
    pooled_with_mean_members,
    splits_to_pool,
)
from ledger.verdict.subject import is_sole_primary, rivals_of, splits_sharing_questions, with_mean_members

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPES = {1: "urn:eval-ledger:score:v1", 2: "urn:eval-ledger:score:v2"}  # by version
NEWEST = 2
_FORMAT_OF_VERSION = {1: 2, 2: 3}  # the format whose formulas each version has
MAX_STATEMENT = 32 * 1024 * 1024  # bytes


# The fields of a statement


class AttestedRun(TypedDict):
    run: str
    mode: Mode
    primary: bool
    agent: dict[str, Any]  # its pins, as `run.started` has them
    hosts: NotRequired[list[str]]  # that served its model. Version 1 lacks this
    evidence: str | None


class AttestedRival(AttestedRun):
    different_evidence: int  # the cases on which the two runs were briefed differently
    failed_searches: int  # the cases on which a search of its own failed or was degraded


class AttestedDifference(TypedDict):
    """The rival's own score, and the attested run's score minus that."""

    value: float | None
    counts: Counts
    uncorrected: float | None
    uniform: float | None  # what uniform answers score, by which to judge the rival
    difference: float | None
    stderr: float | None
    ci: list[float] | None
    p_value: float | None  # not corrected for the other runs that were tried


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
    # Version 1 lacks the rest.
    where: NotRequired[dict[str, list[str]]]  # the subset of the splits' cases. Empty for all of them
    analysis: NotRequired[AnalysisDict | None]  # that was registered for the run
    chosen_afterwards: NotRequired[list[Choice]]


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
    where: dict[str, list[str]] = Field({}, validation_alias=AliasPath("predicate", "where"))


class SuppliedStatement(NamedTuple):
    cited: Cited
    version: int
    stated: Any  # the whole of it, as JSON data


def parse_statement(raw: bytes) -> SuppliedStatement:
    """Parse the bytes of a statement, or raise ValueError."""
    if len(raw) > MAX_STATEMENT:
        raise ValueError("it is over the limit of 32 MiB")
    stated = jsontext.loads(raw.decode(json.detect_encoding(raw)).encode())
    if not isinstance(stated, dict) or stated.get("_type") != STATEMENT_TYPE:
        raise ValueError("it is no bare in-toto statement")
    versions = [version for version, name in PREDICATE_TYPES.items() if name == stated.get("predicateType")]
    if not versions:
        newest = PREDICATE_TYPES[NEWEST]
        raise ValueError(f"its predicateType is not {newest}, so another program or a later release wrote it")
    try:
        cited = Cited.model_validate(stated)
    except ValueError as error:
        raise ValueError(explain(error)) from None
    (version,) = versions
    if version == 1:
        for part in (stated["predicate"], stated["predicate"].get("against")):
            if isinstance(part, dict):
                part.pop("caveats", None)
    return SuppliedStatement(cited, version, stated)


# Building a statement


class AttestedRuns(NamedTuple):
    run: PooledRun
    rival: PooledRun | None


def attested_runs(state: State, run: str, splits: Sequence[str], against: str | None, where: Where) -> AttestedRuns:
    """Return the run and its rival, pooled on these splits, or by default on those that `compare` would pool.

    Raise a LedgerError if they have no score there.
    """
    if run == against:
        raise InputError("a run cannot be measured against itself. Name another with --against.")
    names = [run] if against is None else [run, against]
    for name in names:
        run_named(state, name)
    found = named_runs(state, splits_to_pool(state, splits) or default_splits(state, [run]), names, where)
    if not found[0].cases:
        require_subset(state, found[0].splits, where)
    return AttestedRuns(found[0], None if against is None else found[1])


def statement_of(state: State, head: Checkpoint, attested: AttestedRuns, version: int = NEWEST) -> Statement:
    """Build a statement. The state must be as of the checkpoint `head`."""
    run, rival = attested
    scores = scores_of(state, attested, version)
    if all(score["value"] is None for score in scores):
        raise InputError(
            f"no case of {names_of(run.splits)} has an outcome yet. `ledger status` says what comes first."
        )
    predicate: Predicate = {
        "size": head.size,
        **_run(state, run, version),
        "where": subset_as_dict(run.where),
        "analysis": as_dict(analysis_of(run.run)),
        "chosen_afterwards": chosen_afterwards(state, run, rival),
        "splits": [split.name for split in run.splits],
        "role": run.splits[0].role,
        "average_over": state.plan.average_over,
        "missing": state.plan.missing,
        "scorer": _as_json(PinnedFunction | None, state.plan.custom),
        "scores": scores,
        "against": None if rival is None else _rival(state, run, rival, version),
        "other_runs": other_runs(state, attested),
        "other_splits": [
            {"split": split.name, "cases": len(split.cases)} for split in state.held_out() if split not in run.splits
        ],
    }
    if version == 1:
        del predicate["where"], predicate["analysis"], predicate["chosen_afterwards"]
    return {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": head.origin, "digest": {"sha256": head.root.hex()}}],
        "predicateType": PREDICATE_TYPES[version],
        "predicate": predicate,
    }


def scores_of(state: State, attested: AttestedRuns, version: int) -> list[AttestedScore]:
    """Return the scores, always by the plan and for every kind of case, so that there is nothing to choose."""
    return [score_of_kind(state, attested, kind, version) for kind in attested.run.kinds()]


def score_of_kind(state: State, attested: AttestedRuns, kind: Kind, version: int = NEWEST) -> AttestedScore:
    metric = state.metric(kind)
    if metric.function is None:
        raise needs_scorer(metric)
    tag = state.plan.average_over
    scores = attested.run.case_scores(kind, metric)

    against: AttestedDifference | None = None
    if attested.rival is not None:
        rival_scores = attested.rival.case_scores(kind, metric)
        paired = paired_estimate(scores, rival_scores, metric, tag)
        if version == 1:
            paired = unpadded(paired)
        against = {
            "value": average(scored(rival_scores), tag),
            "counts": counts_of(rival_scores),
            "uncorrected": uncorrected_score(rival_scores, metric, tag),
            "uniform": baselines.uniform_score(rival_scores, metric, tag) if kind.has_mean else None,
            "difference": paired["value"],
            "stderr": paired["stderr"],
            "ci": paired["ci"],
            "p_value": paired["p_value"],
        }

    found = figures(scores, metric, tag, _FORMAT_OF_VERSION[version])
    clusters = len({each.case.cluster for each in scores if each.score is not None})
    interval = score_estimate(found, clusters, metric, all_possible_scores(scores, metric))
    if version == 1:
        interval = unpadded(interval)
    return {
        "kind": kind.name,
        **found,
        "custom_metric": metric.is_custom,
        "ci": interval["ci"],
        "clusters": interval["clusters"],
        "uncorrected": uncorrected_score(scores, metric, tag),
        "against": against,
    }


def uncorrected_score(scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> float | None:
    """Return the score by each case's first outcome."""
    values = []
    for each in scores:
        case = each.case
        if len(case.outcomes) > 1 and not case.is_voided:
            values.append((case, score_of(metric, case, each.prediction, case.outcomes[0].value)))
        elif each.score is not None:
            values.append((case, each.score))
    return average(values, tag)


def was_sole_primary(state: State, run: PooledRun) -> bool:
    """Return whether the run alone was named primary for its questions, before any of them was given away."""
    for part in run.on_splits:
        rivals = [rival for rival in rivals_of(state, part) if rival not in run.on_splits]
        if not is_sole_primary(part, rivals):
            return False
    return True


def _run(state: State, run: PooledRun, version: int) -> AttestedRun:
    found: AttestedRun = {
        "run": run.name,
        "mode": run.mode,
        "primary": was_sole_primary(state, run),
        "agent": _as_json(AgentPins, run.run.agent),
        "evidence": run.run.evidence,
    }
    if version > 1:
        found["hosts"] = hosts_of(run.run)
    return found


def _as_json(model: Any, pins: object) -> Any:
    """Dump pins without the fields at their defaults, so that a field of a later format changes no older statement."""
    return TypeAdapter(model).dump_python(pins, mode="json", exclude_defaults=True)


def _rival(state: State, run: PooledRun, rival: PooledRun, version: int) -> AttestedRival:
    return {
        **_run(state, rival, version),
        "different_evidence": len(differing_evidence(pooled_with_mean_members(state, [run, rival]))),
        "failed_searches": len(cases_with_a_failed_search(with_mean_members(rival.on_splits))),
    }


def other_runs(state: State, attested: AttestedRuns, since: int = 0) -> list[OtherRun]:
    """Return all else that was tried in the ledger, training apart, including the attested run's other splits."""
    counted = [part for run in attested if run is not None for part in run.on_splits]
    sharing_questions = {other for split in attested.run.splits for other in splits_sharing_questions(state, split)}
    return [
        {
            "run": run.name,
            "split": run.split.name,
            "mode": run.mode,
            "state": run.progress,
            "predictions": len(run.predictions),
            "same_questions": run.split in sharing_questions,
        }
        for run in state.runs_on_splits()
        if run not in counted and run.mode != "training" and run.started_at >= since
    ]


# Confirming a statement


_MAX_FIELDS_NAMED = 50
_TOLERANCE = 1e-10  # relative, for the last digits that another machine's logarithm may change
# SciPy's releases differ by up to 4e-9 in a quantile of t, so the ends of an interval get this share of its width.
_INTERVAL_TOLERANCE = 1e-8
_ABSENT = object()


class Confirmation(TypedDict):
    confirmed: bool
    version: int
    size: int
    stale: bool
    sentence: str | None  # None here. `views/verify.py` fills it in for a confirmed statement
    later_runs: list[OtherRun]  # those that started after it was made


class Confirmed(NamedTuple):
    """A statement as it was recomputed, with the state and the runs as of its `size`."""

    statement: Statement
    state: State
    attested: AttestedRuns


class ConfirmationResult(NamedTuple):
    confirmation: Confirmation
    findings: list[Finding]
    confirmed: Confirmed | None = None


class _FieldDifference(NamedTuple):
    field: str
    stated: Any
    found: Any


def not_confirmed(supplied: SuppliedStatement, *problems: str) -> ConfirmationResult:
    findings = [Finding(Code.ATTESTATION_MISMATCH, problem) for problem in problems]
    confirmation: Confirmation = {
        "confirmed": False,
        "version": supplied.version,
        "size": supplied.cited.size,
        "stale": False,
        "sentence": None,
        "later_runs": [],
    }
    return ConfirmationResult(confirmation, findings)


def confirm(replayed: Replay, supplied: SuppliedStatement, replay_until: Callable[[int], Replay]) -> ConfirmationResult:
    """Check a statement against a ledger that has no error. `replay_until` replays it again, up to an event."""
    cited = supplied.cited
    if problem := _why_another_ledger(replayed.head, cited):
        return not_confirmed(supplied, problem)
    head = replayed.head_at(cited.size)
    if cited.root != head.root.hex():
        problem = (
            f"subject[0].digest.sha256 is not the root of the first {cited.size} events. "
            "Either they were rewritten, or that field or predicate.size was changed."
        )
        return not_confirmed(supplied, problem)

    try:
        state = _state_as_of(head, replayed, replay_until)
        as_then = attested_runs(state, cited.run, cited.splits, cited.against, cited.where)
        statement = statement_of(state, head, as_then, supplied.version)
    except (InputError, RuleBroken, Unverified) as error:
        fields = "predicate.run and predicate.splits"
        given = {"predicate.against.run": cited.against, "predicate.where": cited.where}
        if more := [name for name, value in given.items() if value]:
            fields += f", with {' and '.join(more)},"
        return not_confirmed(supplied, f"{fields} name a score that cannot be recomputed: {error.message}")
    if differences := list(_differences("", supplied.stated, statement)):
        problems = [
            f"{each.field} is {_quote(each.stated)} in the attestation, but {_quote(each.found)} by the ledger."
            for each in differences[:_MAX_FIELDS_NAMED]
        ]
        return not_confirmed(supplied, *problems)

    attested = attested_runs(replayed.state, cited.run, cited.splits, cited.against, cited.where)
    stale = list(_staleness(replayed, supplied, attested, statement))
    confirmation: Confirmation = {
        "confirmed": True,
        "version": supplied.version,
        "size": cited.size,
        "stale": len(stale) > 0,
        "sentence": None,
        "later_runs": other_runs(replayed.state, attested, since=cited.size),
    }
    return ConfirmationResult(confirmation, stale, Confirmed(statement, state, as_then))


def _why_another_ledger(head: Checkpoint, cited: Cited) -> str | None:
    if cited.origin != head.origin:
        return f"subject[0].name is {_quote(cited.origin)} in the attestation, so it is for another ledger."
    if not 0 < cited.size <= head.size:
        return f"predicate.size is {cited.size} in the attestation, but this file has {count(head.size, 'event')}."
    return None


def _state_as_of(head: Checkpoint, replayed: Replay, replay_until: Callable[[int], Replay]) -> State:
    if head.size == replayed.head.size:
        return replayed.state
    earlier = replay_until(head.size - 1).sound()
    if not earlier.extends(head):
        raise Unverified(Code.DAMAGED_FILE, "the events changed while they were being read.")
    return earlier.state


def _staleness(
    replayed: Replay, supplied: SuppliedStatement, attested: AttestedRuns, statement: Statement
) -> Iterator[Finding]:
    """Yield a finding if later events have changed a cited figure. Voiding a case with no outcome changes none."""
    cited = supplied.cited
    if cited.size == replayed.head.size:
        return
    then = _cited_figures(statement["predicate"]["scores"])
    now = _cited_figures(scores_of(replayed.state, attested, supplied.version))
    differences = list(_differences("", then, now))
    if not differences:
        return
    cases = attested.run.cases
    later = {
        "reveal": [case for case in cases if case.revealed_at is not None and case.revealed_at >= cited.size],
        "correction": [case for case in cases if len(case.outcomes) > 1 and case.outcomes[-1].seq >= cited.size],
        "void": [case for case in cases if case.voided_at is not None and case.voided_at >= cited.size],
    }
    events = " and ".join(count(len(of_cases), noun) for noun, of_cases in later.items() if of_cases)
    name, before, after = differences[0]
    message = f"since the attestation, {events} changed {name} from {_rounded(before)} to {_rounded(after)}"
    ids = list(dict.fromkeys(case.id for of_cases in later.values() for case in of_cases))
    yield Finding(Code.ATTESTATION_STALE, message, cited.size, cases=ids)


def _cited_figures(scores: Sequence[AttestedScore]) -> dict[str, float | None]:
    """Return the figures by their names in a message, the weightiest first."""
    named: dict[str, float | None] = {}
    for score in scores:
        named[f"the {score['kind']} score"] = score["value"]
        if score["against"] is not None:
            named[f"the rival's {score['kind']} score"] = score["against"]["value"]
    for score in scores:
        named[f"the number of scored {score['kind']} cases"] = score["counts"]["scored"]
        named[f"the standard error of the {score['kind']} score"] = score["stderr"]
    return named


def _differences(field: str, stated: Any, found: Any) -> Iterator[_FieldDifference]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for name in found | stated:
            inner = f"{field}.{name:.80}".removeprefix(".")
            yield from _differences(inner, stated.get(name, _ABSENT), found.get(name, _ABSENT))
    elif isinstance(stated, list) and isinstance(found, list):
        if field.endswith(".ci") and _is_the_same_interval(stated, found):
            return
        for at in range(max(len(stated), len(found))):
            one, other = (items[at] if at < len(items) else _ABSENT for items in (stated, found))
            yield from _differences(f"{field}[{at}]", one, other)
    elif not _is_the_same_value(stated, found):
        yield _FieldDifference(field, stated, found)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)  # to Python, True is an int too


def _is_the_same_value(stated: Any, found: Any) -> bool:
    if not _is_number(stated) or not _is_number(found):
        return type(stated) is type(found) and stated == found
    if isinstance(found, int):
        return bool(stated == found)
    return isclose(stated, found, rel_tol=_TOLERANCE)


def _is_the_same_interval(stated: list[Any], found: list[Any]) -> bool:
    if len(stated) != 2 or len(found) != 2 or not all(map(_is_number, stated + found)):
        return False
    low, high = found
    allowed = _INTERVAL_TOLERANCE * (high - low)
    return all(abs(one - other) <= allowed for one, other in zip(stated, found, strict=True))


def _quote(value: Any) -> str:
    return "absent" if value is _ABSENT else f"{json.dumps(value, ensure_ascii=False):.200}"


def _rounded(value: Any) -> str:
    return f"{value:#.4g}" if isinstance(value, float) else _quote(value)
