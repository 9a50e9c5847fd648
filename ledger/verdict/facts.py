"""What the record shows about each of the three questions, whatever the answer. Nothing here decides anything."""

from collections.abc import Iterator, Sequence
from math import inf

from ledger.kernel.state import Analysis, Split, State, is_nowcast
from ledger.kernel.text import count, listed, some
from ledger.scoring import baselines
from ledger.scoring import scores as scoring
from ledger.scoring.kinds import KINDS
from ledger.verdict import counting
from ledger.verdict.analysis import analysis_of, chosen_afterwards, left_unsaid
from ledger.verdict.attestation import AttestedRuns, AttestedScore
from ledger.verdict.contest import other_entries
from ledger.verdict.evidence import cases_with_a_failed_search, differing_evidence
from ledger.verdict.pooling import PooledRun, names_of, pooled_with_mean_members
from ledger.verdict.questions import JudgedRun, Question
from ledger.verdict.subject import rivals_of, with_mean_members


def facts_of(
    run: JudgedRun, scored: AttestedRuns, scores: Sequence[AttestedScore], *, is_refereed: bool
) -> dict[Question, str]:
    if scored.run.run.agent.is_entry:
        picked = _facts_on_the_contest(run.state, scored.run, is_refereed=is_refereed)
    else:
        picked = _facts_on_picking(run)
    picked += _facts_on_other_splits(run)
    picked += _facts_on_the_analysis(run, scored)
    picked += _facts_on_the_rival(run.state, scored)
    return {
        "known": _facts_on_knowing(scored),
        "counted": _facts_on_counting(run, scored, scores),
        "picked": " ".join(picked),
    }


def _facts_on_knowing(scored: AttestedRuns) -> str:
    if scored.run.mode != "blind":
        return ""
    predictions = sum(len(part.predictions) for part in scored.run.on_splits)
    facts = f"All {predictions:,} predictions came before the reveal."
    if predictions == 1:
        facts = "Its 1 prediction came before the reveal."
    if nowcasts := [case for case in scored.run.cases if is_nowcast(case.spec) and not case.is_voided]:
        facts += (
            f" But {count(len(nowcasts), 'case')} had resolved by the cutoff. That the outcome was reported only later "
            "is the word of whoever declared the cases."
        )
    if models := scored.run.run.agent.allowed_models:
        facts += f" It could call no model but {some(models)}."
    return facts


def _facts_on_counting(run: JudgedRun, scored: AttestedRuns, scores: Sequence[AttestedScore]) -> str:
    found = counting.tally(run.state, run.name, run.cases, run.due_by)
    fates = found.fates
    cases = [case for case in scored.run.cases if case.counted_outcome() is not None]
    unanswered = len([case for case in cases if scored.run.prediction(case) is None])
    voided = len([case for case in run.cases if case.is_voided]) - fates["given away"]
    voided_ahead = voided - fates["voided"] - fates["voided late"]  # of their day
    parts = [
        f"{len(run.cases):,} declared",
        f"{voided:,} voided",
        f"{fates['unresolved']:,} unresolved",
    ]
    others = {
        "still sealed": fates["sealed"],
        "given away by an earlier reveal": fates["given away"],
        "in splits that it skipped": fates["skipped"],
        f"not due by {run.due_by}": fates["pending"] - voided_ahead,
    }
    parts += [f"{number:,} {words}" for words, number in others.items() if number]
    details = [f"{unanswered:,} unanswered"]
    if unanswered:
        details[0] += (
            " and scored as even guesses" if run.state.plan.missing == "uniform" else " and scored as the worst"
        )
    if shares := [case for case in cases if case.kind.could_be_a_price(case.outcome)]:
        details.append(f"{len(shares):,} with an outcome between yes and no")
    if outside := [case for case in cases if scoring.is_clipped(case)]:
        details.append(f"{len(outside):,} outside their range and counted at its end")
    if corrected := [case for case in cases if len(case.outcomes) > 1]:
        details.append(f"{len(corrected):,} corrected")
    if fates["pending"] and (early := [case for case in cases if case.is_scheduled_after(run.last_reveal_day)]):
        details.append(f"{len(early):,} revealed ahead of their day")
    sentences = [f"{', '.join(parts)}, {len(cases):,} scored ({', '.join(details)})."]
    if corrected and (before := [each["uncorrected"] for each in scores if each["uncorrected"] is not None]):
        sentences.append(f"Before the corrections it was {listed(f'{each:#.4g}' for each in before)}.")
    if rows := counting.rows_left_out(run.state, run.cases, lambda file: file.rows_left_out):
        by_outcome = f", {found.filtered:,} for their outcome" if found.filtered else ""
        sentences.append(f"Its file of cases had {count(rows, 'more row')}, which were left out{by_outcome}.")
    sentences += _plain_means(run.state, scored.run, scores)
    is_tolerated = 0 < found.share <= counting.limit_of(run.policy)
    if is_tolerated and not counting.too_many_missing(run.state, run.name, run.cases, run.due_by, run.policy):
        if priced := fates["priced"]:
            sentences.append(f"{priced:,} between yes and no lack a `resolved_on`, and so may be a market's price.")
        sentences.append(f"That leaves {found.share:.1%} of the due cases missing, which is within the limit.")
    if found.missing > found.filtered:  # a row that never became a case has no weight to give it
        worst = []
        for score in scores:
            figure = counting.worst_case(run.state, scored.run, KINDS[score["kind"]], run.cases, run.due_by)
            if figure is not None:
                worst.append(f"{figure:#.4g}")
        if worst:
            sentences.append(f"With the worst score for each case left out, it would be {listed(worst)}.")
    return " ".join(sentences)


def _plain_means(state: State, run: PooledRun, scores: Sequence[AttestedScore]) -> Iterator[str]:
    """The operator chose the plan's averaging, so say where that helps by more than the standard error."""
    if state.plan.average_over is None:
        return
    for score in scores:
        kind = KINDS[score["kind"]]
        plain = scoring.average(scoring.scored(run.case_scores(kind, state.metric(kind))), None)
        if plain is not None and score["value"] is not None and plain > score["value"] + (score["stderr"] or inf):
            yield f"If every case weighed the same, the {kind.name} score would be {plain:#.4g}."


def _facts_on_the_analysis(run: JudgedRun, scored: AttestedRuns) -> Iterator[str]:
    state = run.state
    analysis = analysis_of(scored.run.run)
    afterwards = chosen_afterwards(state, *scored)
    if left_out := scored.run.outside_count:
        when = "chosen afterwards" if "subset" in afterwards else "registered before the reveal"
        yield f"Its subset was {when}, and leaves out {count(left_out, 'case')}."
    if scored.rival is not None:
        yield f"Its rival was {'chosen afterwards' if 'rival' in afterwards else 'registered before the reveal'}."
    for clause in left_unsaid(state, *scored):
        yield f"{clause[0].upper()}{clause[1:]}."
    if analysis is None:
        return
    began_at = min(other.started_at for split in scored.run.splits for other in split.runs.values())
    if began_at < analysis.seq and _replaces_a_choice(state, analysis, scored.run.splits):
        yield "The analysis replaced an earlier choice, after runs on these cases had begun."


def _replaces_a_choice(state: State, analysis: Analysis, splits: Sequence[Split]) -> bool:
    earlier = [each for each in state.analyses if each.seq < analysis.seq]
    for split in splits:
        if any(each.matches(split) for each in earlier):
            return True
        if any(other.nominated_at is not None and not other.is_primary for other in split.runs.values()):
            return True
    return False


def _facts_on_the_rival(state: State, scored: AttestedRuns) -> Iterator[str]:
    if scored.rival is None:
        return
    if cases := differing_evidence(pooled_with_mean_members(state, [scored.run, scored.rival])):
        yield f"The rival saw other evidence on {count(len(cases), 'case')}, so that is no like-for-like test."
    if cases := cases_with_a_failed_search(with_mean_members(scored.rival.on_splits)):
        yield f"A search by the rival failed or was degraded on {count(len(cases), 'case')}."


def _facts_on_the_contest(state: State, run: PooledRun, *, is_refereed: bool) -> list[str]:
    entries = other_entries(state, run)
    sentences = [f"It is one of {len(entries) + 1:,} entries." if entries else "It is the only entry."]
    if silent := [entry for entry in entries if not any(part.predictions for part in entry.held_out())]:
        sentences.append(f"Of the others, {len(silent):,} answered nothing, which ranks last.")
    beside = [other for part in run.on_splits for other in rivals_of(state, part)]
    if names := {other.name for other in beside if not other.agent.is_entry and not baselines.is_baseline(other)}:
        sentences.append(f"Outside the contest, {count(len(names), 'other blind run')} took on these questions.")
    if entries or names:
        if is_refereed:
            sentences.append("The best of several scores owes something to luck.")
        else:
            sentences.append("Without a referee whom you trust, they may all be one author's attempts.")
    return sentences


def _facts_on_picking(run: JudgedRun) -> list[str]:
    contested = [part for part in run.parts if run.rivals(part)]
    others = [other for part in run.parts for other in rivals_of(run.state, part)]
    names = {run.name} | {other.name for other in others}
    if len(names) == 1 and not contested:
        return ["It is the only blind run on these questions."]
    if all(part.is_primary for part in contested or run.parts):
        return [f"It was named primary, among {count(len(names), 'run')}, before the reveal."]
    if contested:
        return []
    aside = ["baselines"]
    if entries := {other.name for other in others if other.agent.is_entry}:
        aside.append(f"a contest's {count(len(entries), 'entry', 'entries')}")
    if run.policy.chosen_rival is not None:
        aside.append("the old run")
    return [f"It is the only blind run on these questions, {' and '.join(aside)} aside."]


def _facts_on_other_splits(run: JudgedRun) -> list[str]:
    sentences = []
    judged = {part.split for part in run.parts} | {case.split for case in run.cases}
    if others := [split for split in run.state.held_out() if split not in judged]:
        cases = count(sum(len(split.cases) for split in others), "held-out case")
        sentences.append(f"But the score leaves out the {cases} in {names_of(others)}.")
        primaries = {split.primary for split in others} - {None, run.name}
        if primaries and run.split is None:
            sentences.append(f"Those had {count(len(primaries), 'other primary run')}, and this may be the lucky one.")
    return sentences
