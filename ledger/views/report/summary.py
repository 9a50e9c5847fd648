"""The sentences with which the report opens. They come from the leaderboards of the first role that has a result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import comb
from typing import NamedTuple

from markupsafe import Markup

from ledger.checks.evidence import different_searches
from ledger.checks.registry import run_checks
from ledger.checks.selection import CheckContext, select_cited
from ledger.checks.weights import groups_across_clusters, small_strata
from ledger.kernel.errors import Finding
from ledger.kernel.state import State
from ledger.kernel.text import count, listed, visible
from ledger.scoring.intervals import why_rough
from ledger.scoring.scores import figures
from ledger.verdict.attestation import AttestedRuns, other_runs, uncorrected_score, was_sole_primary
from ledger.verdict.evidence import cases_with_a_failed_search, differing_evidence
from ledger.verdict.names import describe_subset
from ledger.verdict.not_worse import is_shown_better
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import ROLES_BY_PRIORITY, pooled_with_mean_members
from ledger.verdict.result import Verdict
from ledger.verdict.subject import with_mean_members
from ledger.verdict.verifier import Verification
from ledger.views.labels import averaging, splits_label
from ledger.views.pairs import TestedPair
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard, DrawnStanding, Unscored
from ledger.views.report.caveats import caveats_on_the_best
from ledger.views.sentence import caveat_clauses
from ledger.views.verdict import worded

_MAX_BOARDS = 3


@dataclass
class Paragraph:
    """One part of the summary. In a template, each {} takes the next part, escaped unless it is markup already."""

    heading: str
    sentences: list[Markup] = field(default_factory=list)
    glosses: list[Markup] = field(default_factory=list)  # they explain its terms, in smaller type
    begins_a_part: bool = False

    def say(self, template: str, *parts: object) -> None:
        self.sentences.append(Markup(template).format(*parts))

    def gloss(self, template: str, *parts: object) -> None:
        self.glosses.append(Markup(template).format(*parts))


def _name(text: str) -> Markup:
    """Mark up a user's name for something, so that it cannot pass for a part of the sentence."""
    return Markup('<bdi class="name">{}</bdi>').format(visible(text))


def _names(names: Sequence[str]) -> Markup:
    return Markup(listed(_name(name) for name in names))  # each is escaped already


class Summary(NamedTuple):
    boards: list[DrawnBoard]  # those that it describes
    paragraphs: list[Paragraph]


def summary_of(
    context: CheckContext, boards: list[DrawnBoard], verdict: Verification, claims: dict[str, wording.WordedClaim]
) -> Summary:
    headline = _headline_boards(boards)
    chosen = headline[:_MAX_BOARDS]
    paragraphs = list(_the_verdict(verdict.verdict))
    if not headline:
        paragraphs.append(_no_result(context.state))
    if len({board.split for board in headline}) > 1:
        paragraphs.append(Paragraph("No overall result"))
        paragraphs[-1].say("No run finished all of the {} splits, so each has a result of its own.", headline[0].role)
    for _, of_each_kind in groupby(chosen, key=lambda board: board.split):
        paragraphs += _results_on_the_same_splits(context, list(of_each_kind), boards, verdict.verdict)
    if len(headline) > len(chosen):
        paragraphs.append(Paragraph("Other results"))
        paragraphs[-1].say("This summary leaves out {}, below.", count(len(headline) - len(chosen), "more leaderboard"))
    paragraphs += _what_is_proved(chosen, verdict, claims)

    said: list[Markup] = []  # a term is explained once
    for paragraph in paragraphs:
        paragraph.glosses = [gloss for gloss in paragraph.glosses if gloss not in said]
        said += paragraph.glosses
    return Summary(chosen, paragraphs)


def _the_verdict(verdict: Verdict) -> Iterator[Paragraph]:
    words = worded(verdict, wording.THE_MAKER)
    paragraph = Paragraph("Verdict")
    paragraph.say("<strong>{}.</strong>", words.title)
    for sentence in (*words.headline, *words.problems, words.level):
        if sentence is not None:
            paragraph.say("<bdi>{}</bdi>", visible(sentence))
    yield paragraph
    for question, answer in words.answers:
        paragraph = Paragraph(question)
        paragraph.say("{}", visible(answer))
        yield paragraph


def _headline_boards(boards: list[DrawnBoard]) -> list[DrawnBoard]:
    """Return the boards of the first role that has a result: the verdict's subset, the pool, or else each split."""
    with_a_result = [
        board for board in boards if board.runs and any(case.counted_outcome() is not None for case in board.cases)
    ]
    for role in ROLES_BY_PRIORITY:
        if of_the_role := [board for board in with_a_result if board.role == role]:
            of_the_subset = [board for board in of_the_role if board.where]
            return of_the_subset or [board for board in of_the_role if board.is_pooled] or of_the_role
    return []


def _no_result(state: State) -> Paragraph:
    paragraph = Paragraph("No result")
    paragraph.say("No finished run has a case with an outcome that counts, so there is no score.")
    voided, sealed, _ = Unscored.among(state.cases.values())
    if sealed:
        paragraph.say("The outcome of {} is still sealed.", count(sealed, "case"))
    if voided:
        paragraph.say("The study voided {:,} of its {}, which takes them out.", voided, count(len(state.cases), "case"))
    return paragraph


def _results_on_the_same_splits(
    context: CheckContext, parts: list[DrawnBoard], boards: list[DrawnBoard], verdict: Verdict
) -> Iterator[Paragraph]:
    """`parts` has a board for each kind of case. What is true of all their scores is said once, after them."""
    caveats = {board: caveats_on_the_best(context, board) for board in parts if board.rows}
    scored = list(caveats)
    shared = []
    if len(scored) > 1:
        shared = [each for each in caveats[scored[0]] if all(each in found for found in caveats.values())]
    for board in parts:
        yield _what_was_forecast(board, verdict)
        yield _who_did_best(context.state, board, _split_boards(board, boards))
        if not board.rows:
            continue
        if board.contenders:
            yield _the_gap(context, board, caveats[board], verdict)
        paragraph = _what_is_left_out(context.state, board)
        if len(scored) == 1:
            _add_what_the_splits_leave_out(paragraph, context.state, scored)
        _add_caveats(paragraph, board, [each for each in caveats[board] if each not in shared])
        yield paragraph
    if len(scored) > 1:
        paragraph = Paragraph("What all these scores leave out", begins_a_part=True)
        paragraph.say("Each kind of case has a score of its own, which counts no other kind.")
        _add_what_the_splits_leave_out(paragraph, context.state, scored)
        _add_caveats(paragraph, scored[0], shared)
        yield paragraph


def _split_boards(board: DrawnBoard, boards: list[DrawnBoard]) -> list[DrawnBoard]:
    """Return the board of each split that a pooled board has."""
    return [
        each
        for each in boards
        if board.is_pooled
        and not each.is_pooled
        and (each.role, each.kind, each.where) == (board.role, board.kind, board.where)
    ]


# What was forecast, which run did best, and how that run came to be picked


_MAX_QUESTION_LENGTH = 160  # characters


def _what_was_forecast(board: DrawnBoard, verdict: Verdict) -> Paragraph:
    paragraph = Paragraph("What was forecast", begins_a_part=True)
    cases = board.cases
    question = cases[0].spec.question
    if len(question) > _MAX_QUESTION_LENGTH:
        question = question[:_MAX_QUESTION_LENGTH] + "…"
    first = min(case.spec.cutoff for case in cases)
    last = max(case.spec.cutoff for case in cases)
    paragraph.say(
        "{} took on {} in {}, with {}. The first is: <i><bdi>{}</bdi></i>",
        count(len(board.runs), "finished run"),
        count(len(cases), f"{board.role} {board.kind.plain_name} case"),
        _name(splits_label(board.split)),
        f"the cutoff {first}" if first == last else f"cutoffs from {first} to {last}",
        visible(question),
    )
    if board.where:
        _add_the_subset(paragraph, board, verdict)
    paragraph.gloss("A run is one forecaster's try. A case is one question, asked as of one day: its cutoff.")
    if board.role == "held-out":
        paragraph.gloss("Held-out cases are kept for the final test.")
    else:
        paragraph.say(
            "<br><strong>Runs may have been tuned or trained on {} cases, so this is no test.</strong>", board.role
        )
    return paragraph


def _add_the_subset(paragraph: Paragraph, board: DrawnBoard, verdict: Verdict) -> None:
    subset = visible(describe_subset(board.where))
    paragraph.say("<br>Like the verdict, this summary is only about the cases with <bdi>{}</bdi>.", subset)
    if "subset" in verdict["chosen_afterwards"]:
        paragraph.say("<strong>That subset was chosen afterwards</strong>, so it may flatter a run.")
    else:
        paragraph.say("That subset was registered before the reveal.")


def _who_did_best(state: State, board: DrawnBoard, split_boards: list[DrawnBoard]) -> Paragraph:
    """If the board is pooled, `split_boards` has the board of each of its splits."""
    paragraph = Paragraph("Who did best")
    if not board.rows:
        paragraph.say("{}", board.why_empty)
        return paragraph
    best = board.rows[0]
    if best.standing["tier"] == "unanswered":
        paragraph.say("No run answered any of the scored cases.")
        return paragraph

    metric = wording.metric_in_words(board.metric)
    figure = Markup("a {} of <strong>{}</strong>").format(metric.name, wording.score(best.score))
    if best.standing["ci"] is not None:
        figure += f" (95% interval {wording.interval(best.standing['ci'])})"
    if best.standing["unclipped"] is not None:
        figure += f", or {wording.score(best.standing['unclipped'])} with no outcome clipped to its range"
    figure += f", {visible(averaging(state.plan.average_over))}"
    if best.standing["tier"] == "blind":
        paragraph.say("{} is {}, with {}.", _best_run_title(board), _name(best.run.name), figure)
        _add_how_it_was_picked(paragraph, state, board)
        _add_the_other_primaries(paragraph, board, split_boards)
        _add_the_winners_left_off(paragraph, board, split_boards)
    elif board.is_for_tuning:
        paragraph.say("{} is {}, with {}.", _best_run_title(board), _name(best.run.name), figure)
        if len(board.contenders) > 1:
            paragraph.say("Luck flatters the best of several tries.")
        _add_the_winners_left_off(paragraph, board, split_boards)
    else:
        paragraph.say("<strong>No blind run has a result here.</strong>")
        paragraph.say("The best unblinded run is {}, with {}.", _name(best.run.name), figure)
        paragraph.say("It was free to know the outcomes, so that shows no skill at forecasting.")

    if not board.is_for_tuning:
        paragraph.gloss("A run is blind if it made its forecasts before the outcomes were revealed in the ledger.")
    paragraph.gloss("The {} is {}. Lower is better.", metric.name, metric.meaning)
    if board.uniform is not None and best.score < board.uniform:
        paragraph.gloss("Guessing evenly would score {}.", wording.score(board.uniform))
    elif board.uniform is not None:
        name, uniform = _name(best.run.name), wording.score(board.uniform)
        paragraph.say("{} is <strong>no better than guessing evenly</strong>, at {}.", name, uniform)
    if best.standing["ci"] is not None:
        paragraph.gloss("An interval says how far a figure might move with other cases like these.")
    if board.rough is not None:
        paragraph.say("The interval of {} {}, so it is a poor guide.", _name(best.run.name), board.rough)
    if (tag := state.plan.average_over) is not None:
        paragraph.gloss("Each {} weighs the same, however many cases it has.", _name(tag))
    return paragraph


def _contender(board: DrawnBoard) -> str:
    return "run" if board.is_for_tuning else "blind run"


def _best_run_title(board: DrawnBoard) -> str:
    best, *others = board.contenders
    if not others:
        title = f"The only {_contender(board)}"
    elif others[0].score == best.score:
        title = f"The joint best {_contender(board)}"
    else:
        title = f"The best {_contender(board)}"
    entrants = {
        run.name for split in board.splits for run in split.runs.values() if board.is_for_tuning or run.mode == "blind"
    }
    qualifiers = []
    if entrants & board.left_off.keys():
        qualifiers.append("finished them all")
    if not others and any(board.is_for_tuning or row.run.mode == "blind" for row in board.rows_in("unanswered")):
        qualifiers.append("answered any")
    return f"{title} that {' and '.join(qualifiers)}" if qualifiers else title


def _add_how_it_was_picked(paragraph: Paragraph, state: State, board: DrawnBoard) -> None:
    run = board.rows[0].run
    tried = {other.name for split in board.splits for other in split.blind_runs()}
    copies = [
        other
        for other in other_runs(state, AttestedRuns(run, None))
        if other["same_questions"] and state.splits[other["split"]] not in board.splits
    ]
    if len(tried) == 1 and not copies:
        return
    if was_sole_primary(state, run):
        paragraph.say("It was singled out before the reveal as the run that counts.")
    else:
        paragraph.say("It was not singled out before the reveal, and luck flatters the best of several tries.")
    if copies:
        paragraph.say("Other splits with these questions were run {}.", count(len(copies), "time"))


def _add_the_other_primaries(paragraph: Paragraph, board: DrawnBoard, split_boards: list[DrawnBoard]) -> None:
    """Name each primary run with its score, even if it is not on this board."""
    for name in dict.fromkeys(split.primary for split in board.splits):
        if name is None or name == board.rows[0].run.name:
            continue
        lead = Markup("The run that was named to count, {},").format(_name(name))
        scored = [(each, row) for each in (board, *split_boards) for row in each.rows if row.run.name == name]
        if not scored:
            paragraph.say("{} has no score ({}).", lead, visible(board.left_off[name]))
            continue
        largest, row = max(scored, key=lambda found: len(found[0].cases))
        where = "" if largest is board else Markup(" on {}").format(_name(largest.split))
        paragraph.say("{} scores {}{}.", lead, wording.score(row.score), where)


def _add_the_winners_left_off(paragraph: Paragraph, board: DrawnBoard, split_boards: list[DrawnBoard]) -> None:
    """Name the winners of single splits. Skipping one small round takes a run off the pooled board."""
    won = defaultdict(list)
    for each in split_boards:
        if each.contenders and each.rows[0].run.name in board.left_off:
            won[each.rows[0].run.name].append(each.split)
    for name, splits in won.items():
        paragraph.say("{} did not finish them all, but did best on {}.", _name(name), _names(splits))


# Whether the best run is really better than the next


_SIGNIFICANT = 0.05
_TOO_NARROW = (small_strata.code, groups_across_clusters.code)


def _the_gap(context: CheckContext, board: DrawnBoard, best_caveats: list[Finding], verdict: Verdict) -> Paragraph:
    paragraph = Paragraph("Is the gap real?")
    is_the_verdicts = _is_the_gap_of(verdict, board)
    if verdict["subject"] and verdict["against"] and not is_the_verdicts:
        paragraph.say(
            "The verdict compares {} with {} on {}. Here, instead, the best run is compared with the next.",
            _name(verdict["subject"]["run"]),
            _name(verdict["against"]["run"]),
            _names(verdict["splits"]),
        )
    if len(board.contenders) < 2:
        paragraph.say("There is no second {} with a result, so there is no gap to judge.", _contender(board))
        return paragraph
    best, second = board.rows[:2]
    gap = second.gap
    assert gap is not None and gap["difference"] is not None, "every run of a tier is tested against its leader"
    name = _name(second.run.name)
    if gap["difference"] == 0:
        lead = Markup("It ties with {}").format(name)
    else:
        lead = Markup("Case by case, it beats the next, {}, by <strong>{}</strong>")
        lead = lead.format(name, wording.score(gap["difference"]))
    if gap["ci"] is None:
        paragraph.say(
            "{}. With too few separate questions for an interval, <strong>the gap may be chance</strong>.", lead
        )
    else:
        paragraph.say("{} (95% interval {}).", lead, wording.interval(gap["ci"]))
        is_registered = is_the_verdicts and not verdict["chosen_afterwards"] and verdict["result"] != "fail"
        is_too_narrow = any(caveat.code in _TOO_NARROW for caveat in best_caveats)
        _add_chance(paragraph, context.state, board, gap, is_registered=is_registered, is_too_narrow=is_too_narrow)

    # What may have held the other run back.
    if imputed := second.standing["counts"]["imputed"]:
        missing = wording.missing_answer(board.metric)
        paragraph.say("{} did not answer {}, and a missing answer counts as {}.", name, count(imputed, "case"), missing)
    if board.uniform is not None and second.score > board.uniform:
        paragraph.say("{} is itself worse than guessing evenly.", name)
    if failed := board.count_among_its_cases(cases_with_a_failed_search(with_mean_members(second.run.on_splits))):
        paragraph.say("A search by {} failed or was degraded on {}.", name, count(failed, "case"))
    readers = pooled_with_mean_members(context.state, [best.run, second.run])
    if differing := board.count_among_its_cases(differing_evidence(readers)):
        paragraph.say("The two saw different saved evidence on {}.", count(differing, "case"))
    differences = run_checks(select_cited(context, [best.run, second.run]), [different_searches])
    if any(each not in best_caveats for each in differences):
        paragraph.say("The two did not have the same means to search for evidence.")
    return paragraph


def _is_the_gap_of(verdict: Verdict, board: DrawnBoard) -> bool:
    """Return whether the board's two best runs are the verdict's run and its rival, on the same cases."""
    if verdict["subject"] is None or verdict["against"] is None:
        return False
    best_two = {row.run.name for row in board.contenders[:2]}
    is_the_pair = best_two == {verdict["subject"]["run"], verdict["against"]["run"]}
    return is_the_pair and _scored_splits(board) <= set(verdict["splits"]) <= {split.name for split in board.splits}


def _scored_splits(board: DrawnBoard) -> set[str]:
    return {case.split.name for case in board.cases if case.counted_outcome() is not None}


def _add_chance(
    paragraph: Paragraph, state: State, board: DrawnBoard, gap: TestedPair, *, is_registered: bool, is_too_narrow: bool
) -> None:
    """The p-value allows for these two runs' being the best of several, unless they were registered as a pair."""
    ci = gap["ci"]
    p = gap["p_value"] if is_registered else gap["p_holm"]
    assert ci is not None and p is not None, "a gap that has an interval has a p-value"
    if min(ci) <= 0:
        paragraph.say("That interval includes zero, so <strong>the gap may be chance</strong>.")
        return
    rough = why_rough(ci, gap["clusters"])
    if rough is None and is_too_narrow:
        rough = "is too narrow, by a warning under the leaderboard"
    if p >= _SIGNIFICANT:
        paragraph.say("That interval is above zero, but among so many runs <strong>the gap may be chance</strong>.")
    elif rough is not None:
        paragraph.say("That interval is above zero, but it {}, so <strong>the gap is in doubt</strong>.", rough)
        paragraph.gloss("A cluster is a set of related cases, which count as one piece of evidence.")
    elif not _survives_a_strict_count(state, board):
        paragraph.say(
            "That interval is above zero, but not by a strict count, so <strong>the gap is in doubt</strong>."
        )
        paragraph.gloss(
            "A strict count takes each case that was voided late, corrected or left sealed at its worst for the "
            "winner. It gives no credit for cases that the other run did not answer, or that weigh unduly."
        )
    else:
        paragraph.say("That interval is above zero, so <strong>the gap is unlikely to be chance</strong>.")

    best, second, *others = board.contenders
    allowing = f", allowing for all {comb(2 + len(others), 2):,} pairs of runs" if others else ""
    if is_registered and others:
        allowing = ". This pair was registered before the reveal, so unlike the leaderboard's, that is for it alone"
    paragraph.gloss("Between equally good runs, so large a gap has a chance of p = {:.2g}{}.", p, allowing)
    if best.standing["ci"] and second.standing["ci"] and max(best.standing["ci"]) >= min(second.standing["ci"]):
        paragraph.gloss("The runs' own intervals overlap, but the gap is judged by comparing them on the same cases.")


def _survives_a_strict_count(state: State, board: DrawnBoard) -> bool:
    """Count as the gate does. Cases with no outcome are excused, unless some are sealed, and so may be held back."""
    best, second = board.rows[:2]
    is_any_held_back = board.unscored.sealed > 0
    policy = Policy(run=best.run.name, allow=[] if is_any_held_back else ["unresolved"], where=board.where)
    return is_shown_better(state, best.run, second.run, board.kind, policy)


# What the best score does not count, and what else makes it look better than it is


_MAX_RUNS = 3


def _what_is_left_out(state: State, board: DrawnBoard) -> Paragraph:
    paragraph = Paragraph("What the score leaves out")
    best = board.rows[0]
    counts = best.standing["counts"]
    unscored = board.unscored
    if gaps := unscored.in_words():
        paragraph.say(
            "It counts {:,} of {}, and leaves out {}.", counts["scored"], count(counts["declared"], "case"), gaps
        )
    else:
        paragraph.say("None of these cases was taken out, or lacks an outcome.")
    if unscored.voided:
        paragraph.gloss("A voided case was taken out of the study, in the open.")
    if unscored.sealed:
        paragraph.gloss("A sealed case has an outcome in the ledger, which has not been revealed.")
    if unscored.unresolved:
        paragraph.gloss("An unresolved case has no outcome.")
    if counts["imputed"]:
        paragraph.say(
            "{} <strong>answered {:,} of {}</strong>, and a missing answer counts as {}.",
            _name(best.run.name),
            counts["answered"],
            count(counts["scored"], "scored case"),
            wording.missing_answer(board.metric),
        )
    if best.standing["worst_case"] not in (None, best.score):
        paragraph.say(
            "With the worst score for what is missing, it would be {}.", wording.score(best.standing["worst_case"])
        )

    if board.where:
        _add_the_score_on_all_cases(paragraph, state, board)
    if unanswered := [row.run.name for row in board.rows_in("unanswered")]:
        paragraph.say("Not ranked, since they answered nothing: {}.", _names(unanswered))
    _add_before_corrections(paragraph, state, board)
    return paragraph


def _add_what_the_splits_leave_out(paragraph: Paragraph, state: State, scored: list[DrawnBoard]) -> None:
    """These boards are for the same splits, and each has a part of the summary."""
    board = scored[0]
    _add_other_kinds(paragraph, scored)
    if others := [split for split in state.held_out() if split not in board.splits]:
        cases = count(sum(len(split.cases) for split in others), "held-out case")
        paragraph.say("It does not count the {} in {}.", cases, _names([split.name for split in others]))
    unblinded = [row.run.name for each in scored if each.contenders for row in each.rows_in("unblinded")]
    if unblinded:
        names = _names(list(dict.fromkeys(unblinded)))
        paragraph.say("Ranked apart, since they could have known the outcomes: {}.", names)
    tried = dict.fromkeys(run.name for split in board.splits for run in split.runs.values())
    if left_off := [name for name in tried if name in board.left_off]:
        first = [Markup("{} ({})").format(_name(name), visible(board.left_off[name])) for name in left_off[:_MAX_RUNS]]
        if len(left_off) > len(first):
            first.append(Markup(f"and {len(left_off) - len(first):,} more"))
        paragraph.say("Also tried, but left off: {}.", Markup(", ").join(first))


def _add_caveats(paragraph: Paragraph, board: DrawnBoard, caveats: list[Finding]) -> None:
    if clauses := list(caveat_clauses(caveats, board.rows[0].run.mode)):
        paragraph.say("Bear in mind that {}.", wording.series(clauses, "and"))


def _add_the_score_on_all_cases(paragraph: Paragraph, state: State, board: DrawnBoard) -> None:
    of_its_kind = [case for split in board.splits for case in split.cases if case.kind is board.kind]
    outside = len(of_its_kind) - len(board.cases)
    if outside == 0:
        return
    paragraph.say("It does not count the {} outside the subset.", count(outside, "case"))
    run = replace(board.rows[0].run, where={})
    found = figures(run.case_scores(board.kind, board.metric), board.metric, state.plan.average_over)
    unanswered = f", of which it left {found['counts']['imputed']:,} unanswered" if found["counts"]["imputed"] else ""
    paragraph.say(
        "With those, {} scores {} on {}{}.",
        _name(run.name),
        wording.score(found["value"]),
        count(found["counts"]["scored"], "case"),
        unanswered,
    )


def _add_other_kinds(paragraph: Paragraph, scored: list[DrawnBoard]) -> None:
    """Name the kinds of case that have no score in the summary."""
    described = {board.kind for board in scored}
    by_kind = defaultdict(list)
    for case in scored[0].cases_of_any_kind:
        if case.kind not in described:
            by_kind[case.kind].append(case)
    for kind, cases in by_kind.items():
        status = Unscored.among(cases).in_words() or "judged apart"
        paragraph.say("It does not count the {} here ({}).", count(len(cases), f"{kind.plain_name} case"), status)


def _add_before_corrections(paragraph: Paragraph, state: State, board: DrawnBoard) -> None:
    """Give the best run's score before corrections, and that of whichever other run was best then."""
    if not any(len(case.outcomes) > 1 and not case.is_voided for case in board.cases):
        return
    best, *others = board.contenders or board.rows[:1]

    def before(row: DrawnStanding) -> float:
        score = uncorrected_score(row.run.case_scores(board.kind, board.metric), board.metric, state.plan.average_over)
        assert score is not None, "a case that has a score had a first outcome"
        return score

    scores = Markup("{} scored {}").format(_name(best.run.name), wording.score(before(best)))
    if others:
        rival = min(others, key=before)
        scores += Markup(", and {} scored {}").format(_name(rival.run.name), wording.score(before(rival)))
    paragraph.say("Before outcomes were corrected, {}.", scores)


# What is proved and what is not


def _vouches_for(verdict: Verdict, board: DrawnBoard) -> bool:
    """Return whether the verdict is a pass for the very result that the summary gives of this board."""
    if verdict["result"] != "pass" or verdict["subject"] is None or not board.rows:
        return False
    return board.rows[0].run.name == verdict["subject"]["run"] and _scored_splits(board) <= set(verdict["splits"])


def _what_is_proved(
    boards: list[DrawnBoard], verdict: Verification, claims: dict[str, wording.WordedClaim]
) -> Iterator[Paragraph]:
    proved = [name for name, claim in verdict.claims.items() if claim.status == "proved"]
    not_proved = [name for name in verdict.claims if name not in proved]

    paragraph = Paragraph("What is proved", begins_a_part=True)
    if not verdict.ok:
        doubted = "these figures" if any(board.rows for board in boards) else "this study"
        paragraph.say('<strong class="failed">The verdict is a fail, so do not rely on {}.</strong>', doubted)
    named = {"run": verdict.run, "split": verdict.split}
    if about := [Markup("the {} {}").format(noun, _name(name)) for noun, name in named.items() if name is not None]:
        paragraph.say("The claims are about {} alone.", Markup(" on ").join(about))
    paragraph.say("The ledger shows {}.", wording.series([f"that {claims[name].clause}" for name in proved], "and"))
    yield paragraph

    paragraph = Paragraph("What is not")
    if not_proved:
        clauses = [f"that {claims[name].clause}" for name in not_proved]
        paragraph.say("It does not show {}.", wording.series(clauses, "or"))
    is_covered = len(boards) > 0 and all(_vouches_for(verdict.verdict, board) for board in boards)
    if is_covered and verdict.verdict["level"] != "self-reported":
        paragraph.say("No ledger can show that nobody learned an outcome elsewhere, or that no other ledger exists.")
    else:
        paragraph.say("<strong>Whoever ran the study could have known the outcomes.</strong>")
    yield paragraph
