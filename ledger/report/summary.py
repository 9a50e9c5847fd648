"""The sentences with which the report opens. Each is made from the figures of its most guarded leaderboards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import comb
from typing import NamedTuple

from markupsafe import Markup

from ledger.codes import Code
from ledger.core.state import State
from ledger.errors import Finding
from ledger.report import wording
from ledger.report.boards import DrawnBoard, DrawnStanding
from ledger.text import averaging, count, splits_label, visible
from ledger.verify.attestation.sentence import clauses_of
from ledger.verify.attestation.statement import Attested, by_code, caveats_of, other_runs, rival_of, was_singled_out
from ledger.verify.caveats import Caveats
from ledger.verify.intervals import why_rough
from ledger.verify.pooling import MOST_GUARDED_FIRST

_MOST_BOARDS = 3
_MOST_NAMES = 5
_LONGEST_QUESTION = 160  # characters
_SIGNIFICANT = 0.05
_TOO_NARROW = (Code.SMALL_STRATA, Code.GROUP_ACROSS_CLUSTERS)


@dataclass
class Paragraph:
    """In a template, each {} takes the next part, which is escaped unless it is markup already."""

    heading: str
    sentences: list[Markup] = field(default_factory=list)
    glosses: list[Markup] = field(default_factory=list)  # they explain its terms, in smaller type
    begins_a_board: bool = False

    def say(self, template: str, *parts: object) -> None:
        self.sentences.append(Markup(template).format(*parts))

    def gloss(self, template: str, *parts: object) -> None:
        self.glosses.append(Markup(template).format(*parts))


class Summary(NamedTuple):
    boards: list[DrawnBoard]  # that it speaks of
    has_a_blind_result: bool  # on held-out cases
    paragraphs: list[Paragraph]


def _name(text: str) -> Markup:
    """Set apart, so that a user's name for a thing cannot pass for a part of the sentence."""
    return Markup('<bdi class="name">{}</bdi>').format(visible(text))


def _names(names: Sequence[str]) -> Markup:
    first = Markup(", ").join(_name(name) for name in names[:_MOST_NAMES])
    return first if len(names) <= _MOST_NAMES else first + f" and {len(names) - _MOST_NAMES:,} more"


def summary_of(caveats: Caveats, boards: list[DrawnBoard]) -> Summary:
    chosen = _headline_boards(boards)
    paragraphs = []
    if not chosen:
        paragraphs.append(Paragraph("No result yet"))
        paragraphs[-1].say("No finished run has a case with an outcome, so there is no score.")
    if len({board.split for board in chosen}) > 1:
        paragraphs.append(Paragraph("No overall result"))
        paragraphs[-1].say("No run finished all of the {} splits, so each has a result of its own.", chosen[0].role)
    for board in chosen[:_MOST_BOARDS]:
        paragraphs += _of_a_board(caveats, board)
    if len(chosen) > _MOST_BOARDS:
        paragraphs.append(Paragraph("Other results"))
        paragraphs[-1].say("This summary leaves out {}, below.", count(len(chosen) - _MOST_BOARDS, "more leaderboard"))

    said: list[Markup] = []  # a term is explained once
    for paragraph in paragraphs:
        paragraph.glosses = [gloss for gloss in paragraph.glosses if gloss not in said]
        said += paragraph.glosses
    return Summary(chosen[:_MOST_BOARDS], any(_has_a_blind_result(board) for board in chosen), paragraphs)


def _headline_boards(boards: list[DrawnBoard]) -> list[DrawnBoard]:
    """Of the most guarded role that has any result: its pooled boards, or failing those, each split's."""
    with_a_result = [
        board for board in boards if board.runs and any(case.counted_outcome() is not None for case in board.cases)
    ]
    for role in MOST_GUARDED_FIRST:
        if of_the_role := [board for board in with_a_result if board.role == role]:
            return [board for board in of_the_role if board.is_pooled] or of_the_role
    return []


def _has_a_blind_result(board: DrawnBoard) -> bool:
    if board.role != "held-out":
        return False
    scored = [case for case in board.cases if case.counted_outcome() is not None]
    return any(run.mode == "blind" and run.prediction(case) is not None for run in board.runs for case in scored)


def _of_a_board(caveats: Caveats, board: DrawnBoard) -> Iterator[Paragraph]:
    yield _what_was_forecast(board)
    yield _who_did_best(caveats.state, board)
    if not board.rows:
        return
    of_the_best = caveats_of(caveats, [board.rows[0].run])
    if board.rows[0].standing["tier"] == "blind":
        yield _the_gap(caveats, board, of_the_best)
    yield _left_out(caveats.state, board, of_the_best)


def _what_was_forecast(board: DrawnBoard) -> Paragraph:
    paragraph = Paragraph("What was forecast", begins_a_board=True)
    cases = board.cases
    question = cases[0].spec.question
    if len(question) > _LONGEST_QUESTION:
        question = question[:_LONGEST_QUESTION] + "…"
    first = min(case.spec.cutoff for case in cases)
    last = max(case.spec.cutoff for case in cases)
    paragraph.say(
        "{} finished {} in {}, with {}. The first is: <i><bdi>{}</bdi></i>",
        count(len(board.runs), "run"),
        count(len(cases), f"{board.role} {board.kind.called} case"),
        _name(splits_label(board.split)),
        f"the cutoff {first}" if first == last else f"cutoffs from {first} to {last}",
        visible(question),
    )
    paragraph.gloss("A run is one forecaster's try. A case is one question, asked as of one day: its cutoff.")
    if board.role == "held-out":
        paragraph.gloss("Held-out cases are kept for the final test.")
    else:
        paragraph.say(
            "<br><strong>Runs may have been tuned or trained on {} cases, so this is no test.</strong>", board.role
        )
    return paragraph


def _blind_rows(board: DrawnBoard) -> list[DrawnStanding]:
    return [row for row in board.rows if row.standing["tier"] == "blind"]


def _who_did_best(state: State, board: DrawnBoard) -> Paragraph:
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
    figure += f", {visible(averaging(state.plan.average_over))}"
    if best.standing["tier"] == "blind":
        which = "best" if len(_blind_rows(board)) > 1 else "only"
        paragraph.say("The {} blind run is {}, with {}.", which, _name(best.run.name), figure)
        _add_how_it_was_picked(paragraph, state, board)
    else:
        paragraph.say("<strong>No blind run has a result here.</strong>")
        paragraph.say("The best unblinded run is {}, with {}.", _name(best.run.name), figure)
        paragraph.say("It was free to know the outcomes, so that shows no skill at forecasting.")

    paragraph.gloss("A run is blind if it made its forecasts before the outcomes were revealed in the ledger.")
    paragraph.gloss("The {} is {}. Lower is better.", metric.name, metric.meaning)
    if board.uniform is not None and best.score < board.uniform:
        paragraph.gloss("Guessing evenly would score {}.", wording.score(board.uniform))
    elif board.uniform is not None:
        paragraph.say("<strong>That is no better than guessing evenly</strong>, at {}.", wording.score(board.uniform))
    if best.standing["ci"] is not None:
        paragraph.gloss("An interval says how far a figure might move with other cases like these.")
    if (tag := state.plan.average_over) is not None:
        paragraph.gloss("Each {} weighs the same, however many cases it has.", _name(tag))
    return paragraph


def _add_how_it_was_picked(paragraph: Paragraph, state: State, board: DrawnBoard) -> None:
    run = board.rows[0].run
    tried = {other.name for split in board.splits for other in split.blind_runs()}
    copies = [
        other
        for other in other_runs(state, Attested(run, None))
        if other["same_questions"] and state.splits[other["split"]] not in board.splits
    ]
    if len(tried) == 1 and not copies:
        return
    if was_singled_out(state, run):
        paragraph.say("It was singled out before the reveal as the run that counts.")
    else:
        paragraph.say("It was not singled out before the reveal, and luck flatters the best of several tries.")
        for row in board.rows[1:]:
            if row.standing["primary"]:
                paragraph.say("The primary run, {}, scores {}.", _name(row.run.name), wording.score(row.score))
    if copies:
        paragraph.say("Other splits with these questions were run {}.", count(len(copies), "time"))


def _the_gap(caveats: Caveats, board: DrawnBoard, of_the_best: list[Finding]) -> Paragraph:
    paragraph = Paragraph("Is the gap real?")
    if len(_blind_rows(board)) < 2:
        paragraph.say("There is no second blind run to compare it with.")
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
    if gap["ci"] is None or gap["p_holm"] is None:
        paragraph.say(
            "{}. With too few separate questions for an interval, <strong>the gap may be chance</strong>.", lead
        )
    else:
        paragraph.say("{} (95% interval {}).", lead, wording.interval(gap["ci"]))
        _add_chance(paragraph, board, gap["ci"], gap["p_holm"], gap["clusters"])

    # What may have held the other run back.
    rival = rival_of(caveats, best.run, second.run, of_the_best)
    if imputed := second.standing["counts"]["imputed"]:
        paragraph.say("{} did not answer {}.", name, count(imputed, "case"))
    if rival["failed_searches"]:
        paragraph.say("A search by {} failed or was degraded on {}.", name, count(rival["failed_searches"], "case"))
    if rival["different_evidence"]:
        paragraph.say("The two saw different saved evidence on {}.", count(rival["different_evidence"], "case"))
    if any(caveat["code"] == Code.DIFFERENT_SEARCHES for caveat in rival["caveats"]):
        paragraph.say("The two could not search in the same way.")
    return paragraph


def _add_chance(paragraph: Paragraph, board: DrawnBoard, ci: list[float], p: float, clusters: int) -> None:
    """The interval is of these two runs alone. The p-value also allows for their being the best of several."""
    if min(ci) <= 0:
        paragraph.say("That interval includes zero, so <strong>the gap may be chance</strong>.")
        return
    rough = why_rough(ci, clusters)
    if rough is None and any(caveat["code"] in _TOO_NARROW for caveat in board.caveats):
        rough = "is too narrow, by a warning under the leaderboard"
    if p >= _SIGNIFICANT:
        paragraph.say("That interval is above zero, but among so many runs <strong>the gap may be chance</strong>.")
    elif rough is not None:
        paragraph.say("That interval is above zero, but it {}, so <strong>the gap is in doubt</strong>.", rough)
        paragraph.gloss("A cluster is a set of related cases, which count as one piece of evidence.")
    else:
        paragraph.say("That interval is above zero, so <strong>the gap is unlikely to be chance</strong>.")

    best, second, *others = _blind_rows(board)
    allowing = f", allowing for all {comb(2 + len(others), 2):,} pairs of runs" if others else ""
    paragraph.gloss("Between equally good runs, so large a gap has a chance of p = {:.2g}{}.", p, allowing)
    if best.standing["ci"] and second.standing["ci"] and max(best.standing["ci"]) >= min(second.standing["ci"]):
        paragraph.gloss(
            "The runs' own intervals overlap, since hard cases are hard for both. That says little of the gap."
        )


def _left_out(state: State, board: DrawnBoard, of_the_best: list[Finding]) -> Paragraph:
    paragraph = Paragraph("What the score leaves out")
    best = board.rows[0]
    counts = best.standing["counts"]
    if counts["voided"] or counts["unresolved"]:
        gaps = " and ".join(f"{counts[end]:,} {end}" for end in ("voided", "unresolved") if counts[end])
        paragraph.say(
            "It counts {:,} of {}, and leaves out {}.", counts["scored"], count(counts["declared"], "case"), gaps
        )
    else:
        paragraph.say("None of these cases was taken out, or lacks an outcome.")
    if counts["voided"]:
        paragraph.gloss("A voided case was taken out of the study, in the open.")
    if counts["unresolved"]:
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

    if others := [split for split in state.held_out() if split not in board.splits]:
        cases = count(sum(len(split.cases) for split in others), "held-out case")
        paragraph.say("It does not count the {} in {}.", cases, _names([split.name for split in others]))
    unblinded = [row.run.name for row in board.rows if row.standing["tier"] == "unblinded"]
    if unblinded and _blind_rows(board):
        paragraph.say("Ranked apart, as free to know the outcomes: {}.", _names(unblinded))
    on_the_board = {run.name for run in board.runs}
    tried = dict.fromkeys(run.name for split in board.splits for run in split.runs.values() if run.mode != "training")
    if unfinished := [name for name in tried if name not in on_the_board]:
        paragraph.say("Also tried, but abandoned or not finished: {}.", _names(unfinished))
    if clauses := list(clauses_of(by_code(of_the_best), best.run.mode)):
        paragraph.say("Bear in mind that {}.", wording.series(clauses, "and"))
    return paragraph
