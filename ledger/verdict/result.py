"""The verdict: one result about one run's score, the reasons for it, and whom the auditor must still trust.

    pass     the record is sound, and the score stands
    fail     the record is unsound, the score does not stand, or a demand is not met
    intact   the record is sound, and no score is vouched for

`verify`, `audit`, `attest`, the gate and the report all show what `verdict_of` returns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict, get_args

from ledger.kernel.codes import ClaimName
from ledger.kernel.errors import Finding, FindingDict
from ledger.kernel.text import count, listed
from ledger.scoring.scores import figures
from ledger.verdict import claims, counting
from ledger.verdict.attestation import AttestedRuns, AttestedScore, score_of_kind
from ledger.verdict.claims import Claim, ClaimInputs
from ledger.verdict.names import NamedAgent, agent_of
from ledger.verdict.pooling import names_of
from ledger.verdict.questions import JudgedRun, Objection, Question
from ledger.verdict.subject import Subject, rivals_of

Level = Literal["self-reported", "custodied", "prospective"]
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
    agent: NamedAgent


class Figures(TypedDict):
    """The subject's score as the ledger now gives it."""

    subject: VerdictRun | None
    against: VerdictRun | None  # the rival that an attestation cites
    splits: list[str]
    role: str | None
    average_over: str | None
    scores: list[AttestedScore]  # one for each kind of case that has a score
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
        "role": None,
        "average_over": None,
        "scores": [],
        "why_no_score": why,
    }
    return Examined(level, found, {})


def examine(run: JudgedRun, inputs: ClaimInputs) -> Examined:
    state = run.state
    # A round that is under way is no part of the score, and so does not lower its level.
    parts = run.parts if run.scored is None else list(run.scored.run.on_splits)
    about = replace(inputs, subject=Subject(run.name, run.split, parts, [part.split for part in parts]))
    level = level_of(about.subject, claims.judge(about, only=(ClaimName.CUSTODY, ClaimName.PROSPECTIVE)))
    why = "was abandoned" if all(part.is_abandoned for part in run.parts) else "has no score yet"
    found = without_a_score(f'run "{run.name}" {why}').figures
    found["subject"] = {"run": run.name, "agent": agent_of(state.runs[run.name])}
    if run.scored is None:
        return Examined(level, found, {})

    pooled, rival = run.scored
    if rival is not None:
        found["against"] = {"run": rival.name, "agent": agent_of(rival.run)}
    found["splits"] = [split.name for split in pooled.splits]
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
    if found["scores"] and all(score["counts"]["answered"] == 0 for score in found["scores"]):
        found["why_no_score"] = f'run "{run.name}" answered none of the scored cases'
    facts = (
        _facts_on_knowing(run.scored),
        _facts_on_counting(run, run.scored, found["scores"]),
        _facts_on_picking(run),
    )
    return Examined(level, found, dict(zip(get_args(Question), facts, strict=True)))


def level_of(subject: Subject, judged: Mapping[str, Claim]) -> Level:
    """Return the highest level that the claims about this subject prove."""
    if judged[ClaimName.PROSPECTIVE].status == "proved":
        return "prospective"
    tested = (case for split in subject.tested_splits() for case in split.cases)
    if judged[ClaimName.CUSTODY].status == "proved" and all(case.is_custodians for case in tested):
        return "custodied"
    return "self-reported"


# What the record shows about each question, whatever the answer


def _facts_on_knowing(scored: AttestedRuns) -> str:
    if scored.run.mode != "blind":
        return ""
    predictions = sum(len(part.predictions) for part in scored.run.on_splits)
    if predictions == 1:
        return "Its 1 prediction came before the reveal."
    return f"All {predictions:,} predictions came before the reveal."


def _facts_on_counting(run: JudgedRun, scored: AttestedRuns, scores: Sequence[AttestedScore]) -> str:
    found = counting.tally(run.state, run.name, run.cases, run.due_by)
    fates = found.fates
    cases = [case for split in scored.run.splits for case in split.cases if case.counted_outcome() is not None]
    unanswered = len([case for case in cases if scored.run.prediction(case) is None])
    parts = [
        f"{len(run.cases):,} declared",
        f"{fates['voided'] + fates['voided late']:,} voided",
        f"{fates['unresolved']:,} unresolved",
    ]
    others = {
        "given away by an earlier reveal": fates["given away"],
        "in splits that it skipped": fates["skipped"],
        f"not due by {run.due_by}": fates["pending"],
    }
    parts += [f"{number:,} {words}" for words, number in others.items() if number]
    details = [f"{unanswered:,} unanswered"]
    if unanswered:
        details[0] += (
            " and scored as even guesses" if run.state.plan.missing == "uniform" else " and scored as the worst"
        )
    if shares := [case for case in cases if case.kind.could_be_a_price(case.outcome)]:
        details.append(f"{len(shares):,} with an outcome between yes and no")
    if corrected := [case for case in cases if len(case.outcomes) > 1]:
        details.append(f"{len(corrected):,} corrected")
    if fates["pending"] and (early := [case for case in cases if case.is_scheduled_after(run.due_by)]):
        details.append(f"{len(early):,} revealed ahead of their day")
    sentences = [f"{', '.join(parts)}, {len(cases):,} scored ({', '.join(details)})."]
    if corrected and (before := [each["uncorrected"] for each in scores if each["uncorrected"] is not None]):
        sentences.append(f"Before the corrections it was {listed(f'{each:#.4g}' for each in before)}.")
    if found.filtered:
        sentences.append(f"Their outcomes kept {count(found.filtered, 'more row')} from being declared.")
    if 0 < found.share <= counting.limit_of(run.policy):
        sentences.append(f"That leaves {found.share:.1%} of the due cases missing, which is within the limit.")
    has_gaps = fates["voided"] or fates["voided late"] or fates["unresolved"]
    if has_gaps and (worst := [f"{each:#.4g}" for each in _worst_cases(run, scored, scores) if each is not None]):
        sentences.append(f"With the worst score for each case left out, it would be {listed(worst)}.")
    return " ".join(sentences)


def _worst_cases(run: JudgedRun, scored: AttestedRuns, scores: Sequence[AttestedScore]) -> list[float | None]:
    """Return each score's worst case over the due cases alone, on all the run's splits of that role."""
    state = run.state
    parts = [part for part in run.parts if part.split.role == scored.run.splits[0].role]
    pooled = replace(scored.run, on_splits=parts)
    found = []
    for kind in scored.run.kinds():
        if any(score["kind"] == kind.name for score in scores):
            metric = state.metric(kind)
            due = [each for each in pooled.case_scores(kind, metric) if counting.is_due(each.case, run.due_by)]
            found.append(figures(due, metric, state.plan.average_over)["worst_case"])
    return found


def _facts_on_picking(run: JudgedRun) -> str:
    contested = [part for part in run.parts if run.rivals(part)]
    names = {run.name} | {other.name for part in run.parts for other in rivals_of(run.state, part)}
    sentences = []
    if len(names) == 1 and not contested:
        sentences.append("It is the only blind run on these questions.")
    elif all(part.is_primary for part in contested or run.parts):
        sentences.append(f"It was named primary, among {count(len(names), 'run')}, before the reveal.")
    elif not contested:
        aside = "baselines" if run.policy.chosen_rival is None else "baselines and the old run"
        sentences.append(f"It is the only blind run on these questions, {aside} aside.")
    judged = {case.split for case in run.cases}
    if others := [split for split in run.state.held_out() if split not in judged]:
        cases = count(sum(len(split.cases) for split in others), "held-out case")
        sentences.append(f"The score leaves out the {cases} in {names_of(others)}.")
    return " ".join(sentences)
