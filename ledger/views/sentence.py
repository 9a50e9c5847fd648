"""A statement as one sentence for a paper. It is made from the statement's fields alone."""

import json
from collections.abc import Iterable, Iterator

from ledger.checks.hindsight import unblinded_runs
from ledger.checks.registry import all_checks
from ledger.kernel.tags import GROUP
from ledger.kernel.text import count, listed
from ledger.scoring.baselines import BASE_RATE, UNIFORM
from ledger.scoring.intervals import why_rough
from ledger.verdict.attestation import (
    AttestedCaveat,
    AttestedDifference,
    AttestedRival,
    AttestedScore,
    Predicate,
    Statement,
)
from ledger.views.labels import head_label


def sentence_of(statement: Statement) -> str:
    predicate = statement["predicate"]
    (subject,) = statement["subject"]
    clauses: list[str] = []
    for score in predicate["scores"]:
        clauses += _score_clauses(predicate, score)
    clauses += _other_run_clauses(predicate)
    clauses += _other_split_clauses(predicate)
    clauses += caveat_clauses(predicate["caveats"], predicate["mode"])
    if rival := predicate["against"]:
        clauses += _rival_clauses(rival)
    source = head_label(subject["name"], predicate["size"], subject["digest"]["sha256"])
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]} (ledger {source})."


def _quoted(name: str) -> str:
    """Quote a name and escape its own quotes, so that it cannot pass for a part of the sentence."""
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


def _score_clauses(predicate: Predicate, score: AttestedScore) -> Iterator[str]:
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
        yield from _difference_clauses(predicate["against"], score["against"], predicate["missing"])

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
    yield from _correction_clauses(predicate, score)
    if reason := why_rough(score["ci"], score["clusters"]):
        yield f"the interval {reason}"
    elif score["against"] is not None and (reason := why_rough(score["against"]["ci"], score["clusters"])):
        yield f"the interval of the difference {reason}"


def _correction_clauses(predicate: Predicate, score: AttestedScore) -> Iterator[str]:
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


def _difference_clauses(rival: AttestedRival, paired: AttestedDifference, missing: str) -> Iterator[str]:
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


def _other_run_clauses(predicate: Predicate) -> Iterator[str]:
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


def _other_split_clauses(predicate: Predicate) -> Iterator[str]:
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


def _rival_clauses(rival: AttestedRival) -> Iterator[str]:
    if rival["different_evidence"]:
        yield f"the two runs saw different evidence on {count(rival['different_evidence'], 'case')}"
    if rival["failed_searches"]:
        cases = count(rival["failed_searches"], "case")
        yield f"a search by {_quoted(rival['run'])} failed or was degraded on {cases}"
    if clauses := list(caveat_clauses(rival["caveats"], rival["mode"])):
        yield f"for {_quoted(rival['run'])}, {', and '.join(clauses)}"


def caveat_clauses(caveats: Iterable[AttestedCaveat], mode: str) -> Iterator[str]:
    """Yield a clause for each caveat. Those whose checks have none are said above, with figures of their own."""
    clauses = {each.code.value: each.clause for each in all_checks()}
    for caveat in caveats:
        clause = clauses[caveat["code"]]
        # For a blind run, this caveat is about a member of its mean, which the run's own mode does not tell.
        is_said_by_the_mode = caveat["code"] == unblinded_runs.code and mode == "unblinded"
        if clause is not None and not is_said_by_the_mode:
            yield clause.format(cases=count(caveat["cases"] or 0, "case"))
