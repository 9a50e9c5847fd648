"""The verdict: one result about one run's score, the reasons for it, and whom the auditor must still trust.

    pass     the record is sound, and the score stands
    fail     the record is unsound, the score does not stand, or a demand is not met
    intact   the record is sound, and no score is vouched for

`verify`, `audit`, `attest`, the gate and the report all show what `verdict_of` returns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict

from ledger.kernel.codes import ClaimName
from ledger.kernel.errors import Finding, FindingDict
from ledger.kernel.fields import Mode
from ledger.kernel.state import Split
from ledger.verdict import claims
from ledger.verdict.analysis import Choice, chosen_afterwards, subset_as_dict
from ledger.verdict.attestation import AttestedScore, score_of_kind
from ledger.verdict.claims import Claim, ClaimInputs
from ledger.verdict.contest import Rank, ranks_of
from ledger.verdict.facts import facts_of
from ledger.verdict.names import NamedAgent, agent_of
from ledger.verdict.pooling import PooledRun
from ledger.verdict.questions import JudgedRun, Objection, Question
from ledger.verdict.subject import Subject

Level = Literal["self-reported", "custodied", "refereed", "prospective"]
_MOST_ERRORS = 20  # among the reasons. The findings have them all


class Reason(TypedDict):
    code: str
    question: Question | None  # None for an error in the record, or a demand that is not met
    message: str
    waiver: str | None  # the options that would waive it


class Answer(TypedDict):
    question: Question
    status: Literal["ok", "waived", "failed"]
    facts: str  # what the record shows, beside any reasons


class VerdictRun(TypedDict):
    run: str
    mode: Mode
    agent: NamedAgent


class Figures(TypedDict):
    """The subject's score as the ledger now gives it."""

    subject: VerdictRun | None
    against: VerdictRun | None  # the rival that an attestation cites, or else the registered one
    splits: list[str]
    where: dict[str, list[str]]  # the subset of their cases. Empty for all of them
    chosen_afterwards: list[Choice]
    role: str | None
    average_over: str | None
    scores: list[AttestedScore]  # one for each kind of case that has a score
    unclipped: dict[str, float]  # by run, the numeric score with nothing clipped to a range, if an outcome was
    ranks: list[Rank]  # of an entry in a contest, one for each of those scores
    why_no_score: str | None  # why none is vouched for


class Verdict(Figures):
    result: Literal["pass", "fail", "intact"]
    level: Level
    cited: list[float]  # the scores that a confirmed attestation states. They can differ from `scores`
    questions: list[Answer]  # empty if they were not asked
    reasons: list[Reason]  # why it fails
    waived: list[Reason]  # why it would have failed, without the auditor's waivers
    warnings: list[FindingDict]  # the others, about the subject


class Examined(NamedTuple):
    """All that a verdict takes from the state. It is worked out before any untrusted check sees that state."""

    level: Level
    figures: Figures
    facts: Mapping[Question, str]  # empty if the questions are not asked


def verdict_of(
    examined: Examined,
    standing: Sequence[Objection],
    waived: Sequence[Objection],
    errors: Sequence[Finding],
    warnings: Sequence[Finding],
    cited: Sequence[AttestedScore] = (),
) -> Verdict:
    """`errors` are those of the record, and the demands that are not met."""
    answers: list[Answer] = []
    for question, facts in examined.facts.items():
        answer: Answer = {"question": question, "status": "ok", "facts": facts}
        if any(each.question == question for each in standing):
            answer["status"] = "failed"
        elif any(each.question == question for each in waived):
            answer["status"] = "waived"
        answers.append(answer)

    reasons = [_reason(each) for each in standing]
    for error in errors[:_MOST_ERRORS]:
        reasons.append({"code": error.code.value, "question": None, "message": error.message, "waiver": None})
    said = {each.finding.code for each in (*standing, *waived)}
    verdict: Verdict = {
        "result": "pass",
        "level": examined.level,
        **examined.figures,
        "cited": [score["value"] for score in cited if score["value"] is not None],
        "questions": answers,
        "reasons": reasons,
        "waived": [_reason(each) for each in waived],
        "warnings": [warning.to_short_dict() for warning in warnings if warning.code not in said],
    }
    if reasons:
        verdict["result"] = "fail"
    elif verdict["why_no_score"] is not None:
        verdict["result"] = "intact"
    return verdict


def _reason(objection: Objection) -> Reason:
    question, finding, waiver = objection
    return {"code": finding.code.value, "question": question, "message": finding.message, "waiver": waiver}


def without_a_score(why: str, level: Level = "self-reported") -> Examined:
    found: Figures = {
        "subject": None,
        "against": None,
        "splits": [],
        "where": {},
        "chosen_afterwards": [],
        "role": None,
        "average_over": None,
        "scores": [],
        "unclipped": {},
        "ranks": [],
        "why_no_score": why,
    }
    return Examined(level, found, {})


def examine(run: JudgedRun, inputs: ClaimInputs) -> Examined:
    state = run.state
    # A round that is under way is no part of the score, and so does not lower its level.
    parts = run.parts if run.scored is None else list(run.scored.run.on_splits)
    about = replace(inputs, subject=Subject(run.name, run.split, parts, [part.split for part in parts]))
    judged = claims.judge(about, only=(ClaimName.CUSTODY, ClaimName.REFEREED, ClaimName.PROSPECTIVE))
    level = level_of(about, judged, taken_on=[part.split for part in run.parts])
    why = "was abandoned" if all(part.is_abandoned for part in run.parts) else "has no score yet"
    found = without_a_score(f'run "{run.name}" {why}').figures
    found["subject"] = _named(PooledRun(state.runs[run.name], run.parts))
    if run.scored is None:
        return Examined(level, found, {})

    pooled, rival = run.scored
    if rival is not None:
        found["against"] = _named(rival)
    found["splits"] = [split.name for split in pooled.splits]
    found["where"] = subset_as_dict(pooled.where)
    found["chosen_afterwards"] = chosen_afterwards(state, pooled, rival)
    found["role"] = pooled.splits[0].role
    found["average_over"] = state.plan.average_over
    found["why_no_score"] = None
    for kind in pooled.kinds():
        metric = state.metric(kind)
        if metric.function is None:
            found["why_no_score"] = (
                f"its metric is the operator's own. Read it, then pass --scorer FILE.py:{metric.name}"
            )
        elif (score := score_of_kind(state, run.scored, kind))["value"] is not None:
            found["scores"].append(score)
            for each in (pooled, rival):
                if each is not None and (unclipped := each.unclipped(state, kind)) is not None:
                    found["unclipped"][each.name] = unclipped
    found["ranks"] = ranks_of(state, pooled)
    if found["scores"] and all(score["counts"]["answered"] == 0 for score in found["scores"]):
        found["why_no_score"] = f'run "{run.name}" answered none of the scored cases'
    return Examined(
        level,
        found,
        facts_of(run, run.scored, found["scores"], is_refereed=judged[ClaimName.REFEREED].status == "proved"),
    )


def _named(run: PooledRun) -> VerdictRun:
    return {"run": run.name, "mode": run.mode, "agent": agent_of(run.run)}


def level_of(inputs: ClaimInputs, judged: Mapping[str, Claim], taken_on: list[Split]) -> Level:
    """Return the highest level that the claims about this subject prove."""
    if judged[ClaimName.PROSPECTIVE].status == "proved":
        return "prospective"
    if judged[ClaimName.REFEREED].status == "proved":
        return "refereed"
    if judged[ClaimName.CUSTODY].status != "proved":
        return "self-reported"
    # An operator who adds cases, or takes on only some of the custodian's splits, has chosen the cases after all.
    has_added = any(not case.is_custodians for split in inputs.subject.tested_splits() for case in split.cases)
    if has_added or claims.why_a_split_was_skipped(inputs, taken_on):
        return "self-reported"
    return "custodied"
