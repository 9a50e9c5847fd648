"""A statement as one sentence for a paper. It is made from the statement's fields alone."""

import json
from collections.abc import Iterable, Iterator

from ledger.kernel.codes import CODES, Code
from ledger.kernel.tags import GROUP
from ledger.kernel.text import count, head_label, listed
from ledger.scoring.baselines import BASE_RATE, UNIFORM
from ledger.scoring.intervals import why_rough
from ledger.verdict.attestation.shape import (
    AttestedCaveat,
    AttestedDifference,
    AttestedRival,
    AttestedScore,
    Predicate,
    Statement,
)

# The sentence says these with figures of its own.
SAID_OTHERWISE = (Code.AVERAGED, Code.NO_OUTCOME, Code.NO_ANSWER, Code.GIVEN_AWAY, Code.MANY_RUNS, Code.WEAK_BASELINE)
CLAUSES = {
    Code.ADDED_CASES: "another key added {cases} to the custodian's",
    Code.BUNDLE_NAMES_CASES: "the agent's files name {cases} and may hold answers",
    Code.CAPPED_SCORE: "the metric was capped on {cases}",
    Code.CORRECTED_OUTCOME: "the outcome of {cases} was corrected",
    Code.CUSTODY_OVERRIDDEN: "the custodian went on with a history that had lost a reveal",
    Code.DIFFERENT_SEARCHES: "the runs searched with different settings",
    Code.EARLY_OUTCOME: "{cases} had resolved by the cutoff",
    Code.EARLY_VOID: "voids before any run took out {cases}",
    Code.EVIDENCE_DEGRADED: "a search was degraded for {cases}",
    Code.EVIDENCE_EMPTY: "a search found nothing for {cases}",
    Code.EVIDENCE_FAILED: "a search failed for {cases}",
    Code.EXTREME_LEVELS: "extreme levels shrink the score of {cases}",
    Code.FILTERED_BY_OUTCOME: "rows of the file of cases were left out for their outcome",
    Code.GROUP_ACROSS_CLUSTERS: "a question is in several clusters, so intervals are too narrow",
    Code.KNOWLEDGE_CUTOFF: "the model may have been trained on the outcomes",
    Code.LATE_FORECAST: "a forecast that was made after the cutoff day counts for {cases}",
    Code.LATE_TRAINING_OUTCOME: "{cases} for training or development resolved after a held-out cutoff",
    Code.LATE_VOID: "voids after a run or a reveal took out {cases}",
    Code.LATER_OUTCOMES_SEEN: "later outcomes of another held-out split were known before the run ended",
    Code.LOOSE_RANGE: "the score of {cases} is all but zero, perhaps by the choice of ranges",
    Code.MISNAMED_RUN: "it is not the baseline whose name it has",
    Code.MIXED_CORPORA: "the evidence mixes several corpora",
    Code.MIXED_GROUP: "questions do not have one vote each in {cases}",
    Code.MODEL_BROWSED: "the model was seen to read the live web",
    Code.NEAR_DUPLICATE: "another split has a near-duplicate of {cases}",
    Code.NO_INDEX_TIME: "evidence for {cases} has no index time",
    Code.NO_RESOLVES: "no day of resolution is given for {cases}",
    Code.OUTCOME_SHOWN: "a column or the order of the cases gives outcomes away",
    Code.OUTSIDE_INFORMATION: "the predictions could draw on more than the recorded evidence",
    Code.OUTSIDE_RANGE: "the outcome of {cases} lay outside the range and counts as its end",
    Code.PARTIAL_BASE_RATE: "the base rate rests on only some of the training outcomes",
    Code.PRACTICE_CASES: "the custodian answered {cases} for practice that another key chose",
    Code.PRIMARY_REPLACED: "an earlier primary run was abandoned",
    Code.REPEATED_QUESTIONS: "some questions count several times",
    Code.ROWS_LEFT_OUT: "rows of the file of cases were left out",
    Code.SANDBOX_UNCHECKED: "the agent was sandboxed only by the operator's word",
    Code.SCALED: "numeric scores are scaled by the ranges and levels that came with the cases",
    Code.SEARCH_MISMATCH: "searches for {cases} had other settings than the run pinned",
    Code.SMALL_STRATA: "the strata are small, so intervals are too narrow",
    Code.THIN_STRATUM: "thin strata give undue weight to {cases}",
    Code.UNBLINDED_RUN: "a run that was free to know the outcomes has a part in it",
    Code.UNRUN_SPLIT: "a held-out set of {cases} was never run blind",
    Code.UNSEALED_OUTCOME: "the outcome of {cases} was not sealed before the first run",
    Code.UNSEEN_CITATION: "a document that was never shown is cited for {cases}",
}


def sentence_of(statement: Statement) -> str:
    predicate = statement["predicate"]
    (subject,) = statement["subject"]
    clauses: list[str] = []
    for score in predicate["scores"]:
        clauses += _of_a_score(predicate, score)
    clauses += _of_what_else_was_tried(predicate)
    clauses += _of_the_splits_left_out(predicate)
    clauses += clauses_of(predicate["caveats"], predicate["mode"])
    if rival := predicate["against"]:
        clauses += _of_the_rival(rival)
    source = head_label(subject["name"], predicate["size"], subject["digest"]["sha256"])
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]} (ledger {source})."


def _quoted(name: str) -> str:
    """With its own quotes escaped, so that a name cannot pass for a part of the sentence."""
    return json.dumps(name, ensure_ascii=False)


def _figure(value: float) -> str:
    return f"{value:#.4g}".removesuffix(".")


def _interval(ci: list[float] | None) -> str:
    if ci is None:
        return "too few clusters for an interval"
    low, high = ci
    return f"95% interval {_figure(low)} to {_figure(high)}"


def _metric(score: AttestedScore) -> str:
    if score["custom_metric"]:
        return f"custom {_quoted(score['metric'])}"
    return score["metric"].replace("brier", "Brier")


def _of_a_score(predicate: Predicate, score: AttestedScore) -> Iterator[str]:
    run = f"run {_quoted(predicate['run'])}"
    if predicate["agent"]["name"] != predicate["run"]:
        run += f" (agent {_quoted(predicate['agent']['name'])})"
    counts = score["counts"]
    noun = "case" if len(predicate["scores"]) == 1 else f"{score['kind']} case"
    if score["value"] is None:
        yield f"{run} has no score on its {count(counts['declared'], noun)}"
        return

    cases = count(counts["scored"], f"{predicate['role']} {noun}")
    splits = listed((_quoted(name) for name in predicate["splits"]), 3)
    parts = [
        f"{run} has a {_metric(score)} score of {_figure(score['value'])} ({_interval(score['ci'])}) "
        f"on {cases} in {splits}"
    ]
    if predicate["average_over"] is not None:
        parts.append(f"averaged over {_quoted(predicate['average_over'])}")
    if predicate["average_over"] == GROUP:  # so many cases may be far fewer votes
        parts.append(f"in {count(score['clusters'], 'cluster')}")
    if predicate["mode"] == "blind":
        parts.append("predicted before the recorded reveal")
    else:
        parts.append("predicted unblinded and so free to know the outcomes")
    yield ", ".join(parts)

    if predicate["against"] is not None and score["against"] is not None:
        yield from _of_a_difference(predicate["against"], score["against"], predicate["missing"])

    gaps = []
    if counts["unresolved"]:
        gaps.append(f"{counts['unresolved']:,} unresolved and left out")
    if counts["voided"]:
        gaps.append(f"{counts['voided']:,} voided and left out")
    if counts["imputed"]:
        gaps.append(f"{counts['imputed']:,} unanswered and counted as {predicate['missing']}")
    if gaps and score["worst_case"] is not None:
        declared = count(counts["declared"], "declared case")
        worst_case = f"worst case {_figure(score['worst_case'])}"
        yield f"of {declared}, {_quoted(predicate['run'])} has {', '.join(gaps)} ({worst_case})"
    yield from _before_corrections(predicate, score)
    if reason := why_rough(score["ci"], score["clusters"]):
        yield f"the interval {reason}"
    elif score["against"] is not None and (reason := why_rough(score["against"]["ci"], score["clusters"])):
        yield f"the interval of the difference {reason}"


def _before_corrections(predicate: Predicate, score: AttestedScore) -> Iterator[str]:
    of_runs: dict[str, AttestedScore | AttestedDifference] = {predicate["run"]: score}
    if predicate["against"] is not None and score["against"] is not None:
        of_runs[predicate["against"]["run"]] = score["against"]
    if all(each["uncorrected"] == each["value"] for each in of_runs.values()):
        return
    parts = []
    for name, each in of_runs.items():
        if each["uncorrected"] is not None:
            parts.append(f"{_quoted(name)} scored {_figure(each['uncorrected'])}")
    yield f"before outcomes were corrected, {' and '.join(parts)}"


def _of_a_difference(rival: AttestedRival, paired: AttestedDifference, missing: str) -> Iterator[str]:
    if paired["value"] is None or paired["difference"] is None:
        return
    name = _quoted(rival["run"])
    described = name if rival["mode"] == "blind" else f"the unblinded {name}"
    difference = f"paired difference {_figure(paired['difference'])}, {_interval(paired['ci'])}"
    yield f"it is {_standing(paired['ci'])} {described} at {_figure(paired['value'])} ({difference})"
    if imputed := paired["counts"]["imputed"]:
        yield f"{name} left {imputed:,} of those cases unanswered, which count as {missing}"
    if paired["uniform"] is not None and paired["value"] > paired["uniform"]:
        yield f"{name} is itself worse than uniform answers, at {_figure(paired['uniform'])}"


def _standing(ci: list[float] | None) -> str:
    if ci is not None:
        low, high = ci
        if high < 0:
            return "better than"
        if low > 0:
            return "worse than"
    return "not shown to differ from"


def _of_what_else_was_tried(predicate: Predicate) -> Iterator[str]:
    others = predicate["other_runs"]
    parts = []
    if here := {other["run"] for other in others if other["split"] in predicate["splits"]}:
        parts.append(f"{count(len(here), 'other run')} took on these cases")
    if copies := [other for other in others if other["same_questions"] and other["split"] not in predicate["splits"]]:
        parts.append(f"other splits with these questions were run {count(len(copies), 'time')}")
    rival = predicate["against"]
    could_have_been_the_rival = rival is not None and rival["agent"]["kind"] not in (UNIFORM, BASE_RATE)
    if parts or could_have_been_the_rival:
        was = "was" if predicate["primary"] else "was not"
        yield ", and ".join([*parts, f"{_quoted(predicate['run'])} {was} named the only primary run before the reveal"])


def _of_the_splits_left_out(predicate: Predicate) -> Iterator[str]:
    splits = predicate["other_splits"]
    if not splits:
        return
    names = {split["split"] for split in splits}
    runs = {other["run"] for other in predicate["other_runs"] if other["split"] in names}
    cases = count(sum(split["cases"] for split in splits), "case")
    clause = f"the score leaves out {count(len(splits), 'held-out split')}, with {cases} and {count(len(runs), 'run')}"
    if predicate["run"] in runs:
        clause += f", including {_quoted(predicate['run'])} itself"
    yield clause


def _of_the_rival(rival: AttestedRival) -> Iterator[str]:
    if rival["different_evidence"]:
        yield f"the two runs saw different evidence on {count(rival['different_evidence'], 'case')}"
    if rival["failed_searches"]:
        cases = count(rival["failed_searches"], "case")
        yield f"a search by {_quoted(rival['run'])} failed or was degraded on {cases}"
    if clauses := list(clauses_of(rival["caveats"], rival["mode"])):
        yield f"for {_quoted(rival['run'])}, {', and '.join(clauses)}"


def clauses_of(caveats: Iterable[AttestedCaveat], mode: str) -> Iterator[str]:
    for caveat in caveats:
        code = CODES[caveat["code"]]
        is_said_by_the_mode = code is Code.UNBLINDED_RUN and mode == "unblinded"  # else it is of a run in a mean
        if code not in SAID_OTHERWISE and not is_said_by_the_mode:
            yield CLAUSES[code].format(cases=count(caveat["cases"] or 0, "case"))
