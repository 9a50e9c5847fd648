"""A confirmed statement as one sentence for a paper. Its caveats are found afresh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ledger.checks.registry import all_checks, run_checks
from ledger.checks.selection import CheckContext, select_cited
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import State
from ledger.kernel.tags import GROUP
from ledger.kernel.text import count, listed
from ledger.scoring.baselines import BASE_RATE, UNIFORM
from ledger.scoring.intervals import why_rough
from ledger.scoring.kinds import KINDS
from ledger.verdict.analysis import chosen_afterwards, has_the_registered_cases, left_unsaid
from ledger.verdict.attestation import AttestedDifference, AttestedRival, AttestedScore, Confirmed, Predicate
from ledger.verdict.contest import ranks_of
from ledger.verdict.names import agent_of, describe_subset
from ledger.verdict.pooling import PooledRun
from ledger.verdict.result import Verdict
from ledger.views.labels import (
    figure,
    head_label,
    interval_label,
    metric_name,
    quoted,
    rank_label,
    run_with_agent,
    standing,
    unclipped_label,
)


def sentence_of(confirmed: Confirmed, verdict: Verdict) -> str:
    predicate = confirmed.statement["predicate"]
    (subject,) = confirmed.statement["subject"]
    run, rival = confirmed.attested
    context = CheckContext(confirmed.state)
    caveats = caveats_of(context, [run])
    clauses: list[str] = []
    for score in predicate["scores"]:
        clauses += _score_clauses(confirmed.state, predicate, score, run, rival)
    clauses += _analysis_clauses(confirmed)
    ranks = ranks_of(confirmed.state, run)
    for rank in ranks:
        clauses.append(f"it {rank_label(rank)}" + (f" on the {rank['kind']} cases" if len(ranks) > 1 else ""))
    clauses += _other_run_clauses(predicate, is_ranked=len(ranks) > 0)
    clauses += _other_split_clauses(predicate)
    clauses += caveat_clauses(caveats, predicate["mode"])
    if rival is not None and predicate["against"] is not None:
        already_said = {(finding.code, finding.message) for finding in caveats}
        added = [each for each in caveats_of(context, [run, rival]) if (each.code, each.message) not in already_said]
        clauses += _rival_clauses(predicate["against"], added)
    if codes := dict.fromkeys(each["code"] for each in verdict["reasons"] + verdict["waived"] if each["question"]):
        clauses.append(f"without waivers, the score fails verification ({', '.join(codes)})")
    source = head_label(subject["name"], predicate["size"], subject["digest"]["sha256"])
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]} (ledger {source})."


def _named(run: PooledRun) -> str:
    return run_with_agent(run.name, agent_of(run.run))


def _score_clauses(
    state: State, predicate: Predicate, score: AttestedScore, cited: PooledRun, rival: PooledRun | None
) -> Iterator[str]:
    run = f"run {_named(cited)}"
    counts = score["counts"]
    noun = "case" if len(predicate["scores"]) == 1 else f"{score['kind']} case"
    if score["value"] is None:
        yield f"{run} has no score on its {count(counts['declared'], noun)}"
        return

    cases = count(counts["scored"], f"{predicate['role']} {noun}")
    splits = listed((quoted(name) for name in predicate["splits"]), 3)
    has = f"{run} has a {metric_name(score['metric'], score['custom_metric'])} score of {figure(score['value'])}"
    if cited.where:
        splits += f" with {describe_subset(cited.where)}"
    kind = KINDS[score["kind"]]
    parts = [
        f"{has} ({interval_label(score['ci'])}{unclipped_label(cited.unclipped(state, kind))}) on {cases} in {splits}"
    ]
    if predicate["average_over"] is not None:
        parts.append(f"averaged over {quoted(predicate['average_over'])}")
    if predicate["average_over"] == GROUP:  # so many cases may be far fewer votes
        parts.append(f"in {count(score['clusters'], 'cluster')}")
    if predicate["mode"] == "blind":
        parts.append("predicted before the recorded reveal")
    else:
        parts.append("predicted unblinded and so free to know the outcomes")
    yield ", ".join(parts)

    if rival is not None and score["against"] is not None:
        yield from _difference_clauses(rival, score["against"], predicate["missing"])
        if (unclipped := rival.unclipped(state, kind)) is not None:
            yield f"unclipped, {quoted(rival.name)} scores {figure(unclipped)}"

    gaps = []
    if counts["unresolved"]:
        gaps.append(f"{counts['unresolved']:,} unresolved and left out")
    if counts["voided"]:
        gaps.append(f"{counts['voided']:,} voided and left out")
    if counts["imputed"]:
        gaps.append(f"{counts['imputed']:,} unanswered and counted as {predicate['missing']}")
    if gaps and score["worst_case"] is not None:
        declared = count(counts["declared"], "declared case")
        worst_case = f"worst case {figure(score['worst_case'])}"
        yield f"of {declared}, {quoted(predicate['run'])} has {', '.join(gaps)} ({worst_case})"
    yield from _correction_clauses(predicate, score)
    if reason := why_rough(score["ci"], score["clusters"]):
        yield f"the interval {reason}"


def _correction_clauses(predicate: Predicate, score: AttestedScore) -> Iterator[str]:
    of_runs: dict[str, AttestedScore | AttestedDifference] = {predicate["run"]: score}
    if predicate["against"] is not None and score["against"] is not None:
        of_runs[predicate["against"]["run"]] = score["against"]
    if all(each["uncorrected"] == each["value"] for each in of_runs.values()):
        return
    parts = []
    for name, each in of_runs.items():
        if each["uncorrected"] is not None:
            parts.append(f"{quoted(name)} scored {figure(each['uncorrected'])}")
    yield f"before outcomes were corrected, {' and '.join(parts)}"


def _difference_clauses(rival: PooledRun, paired: AttestedDifference, missing: str) -> Iterator[str]:
    if paired["value"] is None or paired["difference"] is None:
        return
    name = quoted(rival.name)
    described = _named(rival) if rival.mode == "blind" else f"the unblinded {_named(rival)}"
    difference = f"paired difference {figure(paired['difference'])}, {interval_label(paired['ci'])}"
    yield f"it is {standing(paired['ci'])} {described} at {figure(paired['value'])} ({difference})"
    if imputed := paired["counts"]["imputed"]:
        yield f"{name} left {imputed:,} of those cases unanswered, which count as {missing}"
    if paired["uniform"] is not None and paired["value"] > paired["uniform"]:
        yield f"{name} is itself worse than uniform answers, at {figure(paired['uniform'])}"


def _analysis_clauses(confirmed: Confirmed) -> Iterator[str]:
    run, rival = confirmed.attested
    afterwards = chosen_afterwards(confirmed.state, run, rival)
    registered = []
    if rival is not None and "rival" not in afterwards:
        registered.append("the rival")
    if run.where and has_the_registered_cases(run):
        registered.append("the subset")
    if registered:
        yield f"{' and '.join(registered)} {'was' if len(registered) == 1 else 'were'} registered before the reveal"
    for choice in afterwards:
        yield f"the {choice} was chosen afterwards"
    yield from left_unsaid(confirmed.state, run, rival)


def _other_run_clauses(predicate: Predicate, *, is_ranked: bool) -> Iterator[str]:
    others = predicate["other_runs"]
    parts = []
    if here := {other["run"] for other in others if other["split"] in predicate["splits"]}:
        besides = "" if predicate["against"] is None else " besides these two"
        parts.append(f"{count(len(here), 'other run')}{besides} took on these cases")
    if copies := [other for other in others if other["same_questions"] and other["split"] not in predicate["splits"]]:
        parts.append(f"other splits with these questions were run {count(len(copies), 'time')}")
    rival = predicate["against"]
    could_have_been_the_rival = rival is not None and rival["agent"]["kind"] not in (UNIFORM, BASE_RATE)
    if is_ranked:  # a contest has no primary run
        yield from parts
    elif parts or could_have_been_the_rival:
        was = "was" if predicate["primary"] else "was not"
        yield ", and ".join([*parts, f"{quoted(predicate['run'])} {was} named the only primary run before the reveal"])


def _other_split_clauses(predicate: Predicate) -> Iterator[str]:
    splits = predicate["other_splits"]
    if not splits:
        return
    names = {split["split"] for split in splits}
    runs = {other["run"] for other in predicate["other_runs"] if other["split"] in names}
    cases = count(sum(split["cases"] for split in splits), "case")
    clause = f"the score leaves out {count(len(splits), 'held-out split')}, with {cases} and {count(len(runs), 'run')}"
    if predicate["run"] in runs:
        clause += f", including {quoted(predicate['run'])} itself"
    yield clause


def _rival_clauses(rival: AttestedRival, caveats: list[Finding]) -> Iterator[str]:
    if rival["different_evidence"]:
        yield f"the two runs saw different evidence on {count(rival['different_evidence'], 'case')}"
    if rival["failed_searches"]:
        cases = count(rival["failed_searches"], "case")
        yield f"a search by {quoted(rival['run'])} failed or was degraded on {cases}"
    if clauses := list(caveat_clauses(caveats, rival["mode"])):
        yield f"for {quoted(rival['run'])}, {', and '.join(clauses)}"


def caveats_of(context: CheckContext, runs: list[PooledRun]) -> list[Finding]:
    """Run the checks that have a clause. What the others find is said above, with figures, or by a verdict's level."""
    return run_checks(select_cited(context, runs), [each for each in all_checks() if each.clause is not None])


def caveat_clauses(caveats: Iterable[Finding], mode: str) -> Iterator[str]:
    """Yield one clause for each code among the results of `caveats_of`."""
    cases: dict[str, set[str]] = defaultdict(set)
    for finding in caveats:
        cases[finding.code].update(finding.cases)
    for each in all_checks():
        # For a blind run, this caveat is about a member of its mean, which the run's own mode does not tell.
        is_said_by_the_mode = each.code is Code.UNBLINDED_RUN and mode == "unblinded"
        if each.code in cases and each.clause is not None and not is_said_by_the_mode:
            yield each.clause.format(cases=count(len(cases[each.code]), "case"))
