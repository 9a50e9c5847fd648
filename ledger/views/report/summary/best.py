"""What was forecast, which run did best, and how that one came to be picked."""

from collections import defaultdict

from markupsafe import Markup

from ledger.kernel.state import State
from ledger.kernel.text import averaging, count, splits_label, visible
from ledger.verdict.attestation.statement import Attested, other_runs, was_singled_out
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard
from ledger.views.report.summary.paragraph import Paragraph, set_all_apart, set_apart

_LONGEST_QUESTION = 160  # characters


def what_was_forecast(board: DrawnBoard) -> Paragraph:
    paragraph = Paragraph("What was forecast", begins_a_part=True)
    cases = board.cases
    question = cases[0].spec.question
    if len(question) > _LONGEST_QUESTION:
        question = question[:_LONGEST_QUESTION] + "…"
    first = min(case.spec.cutoff for case in cases)
    last = max(case.spec.cutoff for case in cases)
    paragraph.say(
        "{} took on {} in {}, with {}. The first is: <i><bdi>{}</bdi></i>",
        count(len(board.runs), "finished run"),
        count(len(cases), f"{board.role} {board.kind.called} case"),
        set_apart(splits_label(board.split)),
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


def who_did_best(state: State, board: DrawnBoard, alone: list[DrawnBoard]) -> Paragraph:
    """`alone` has the board of each of its splits, if it is pooled."""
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
        paragraph.say("{} is {}, with {}.", _title_of_the_best(board), set_apart(best.run.name), figure)
        _add_how_it_was_picked(paragraph, state, board)
        _add_the_other_primaries(paragraph, board, alone)
        _add_the_winners_left_off(paragraph, board, alone)
    else:
        paragraph.say("<strong>No blind run has a result here.</strong>")
        paragraph.say("The best unblinded run is {}, with {}.", set_apart(best.run.name), figure)
        paragraph.say("It was free to know the outcomes, so that shows no skill at forecasting.")

    paragraph.gloss("A run is blind if it made its forecasts before the outcomes were revealed in the ledger.")
    paragraph.gloss("The {} is {}. Lower is better.", metric.name, metric.meaning)
    if board.uniform is not None and best.score < board.uniform:
        paragraph.gloss("Guessing evenly would score {}.", wording.score(board.uniform))
    elif board.uniform is not None:
        paragraph.say("<strong>That is no better than guessing evenly</strong>, at {}.", wording.score(board.uniform))
    if best.standing["ci"] is not None:
        paragraph.gloss("An interval says how far a figure might move with other cases like these.")
    if board.rough is not None:
        paragraph.gloss("This one {}, so it is a poor guide.", board.rough)
    if (tag := state.plan.average_over) is not None:
        paragraph.gloss("Each {} weighs the same, however many cases it has.", set_apart(tag))
    return paragraph


def _title_of_the_best(board: DrawnBoard) -> str:
    best, *others = board.blind_rows
    if not others:
        title = "The only blind run"
    elif others[0].score == best.score:
        title = "The joint best blind run"
    else:
        title = "The best blind run"
    deeds = []
    if any(run.name in board.left_off for split in board.splits for run in split.blind_runs()):
        deeds.append("finished them all")
    if not others and any(row.run.mode == "blind" for row in board.rows_in("unanswered")):
        deeds.append("answered any")
    return f"{title} that {' and '.join(deeds)}" if deeds else title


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
    if copies:
        paragraph.say("Other splits with these questions were run {}.", count(len(copies), "time"))


def _add_the_other_primaries(paragraph: Paragraph, board: DrawnBoard, alone: list[DrawnBoard]) -> None:
    """The run that was to count is named with its score, even if it is not on this board."""
    for name in dict.fromkeys(split.primary for split in board.splits):
        if name is None or name == board.rows[0].run.name:
            continue
        lead = Markup("The run that was named to count, {},").format(set_apart(name))
        scored = [(each, row) for each in (board, *alone) for row in each.rows if row.run.name == name]
        if not scored:
            paragraph.say("{} has no score ({}).", lead, visible(board.left_off[name]))
            continue
        largest, row = max(scored, key=lambda found: len(found[0].cases))
        where = "" if largest is board else Markup(" on {}").format(set_apart(largest.split))
        paragraph.say("{} scores {}{}.", lead, wording.score(row.score), where)


def _add_the_winners_left_off(paragraph: Paragraph, board: DrawnBoard, alone: list[DrawnBoard]) -> None:
    """One small round that a rival skipped takes it off the pooled board."""
    won = defaultdict(list)
    for each in alone:
        if each.blind_rows and each.rows[0].run.name in board.left_off:
            won[each.rows[0].run.name].append(each.split)
    for name, splits in won.items():
        paragraph.say("{} did not finish them all, but did best on {}.", set_apart(name), set_all_apart(splits))
