"""What the best score does not count, and what else makes it look better than it is."""

from collections import defaultdict

from markupsafe import Markup

from ledger.kernel.errors import Finding
from ledger.kernel.state import State
from ledger.kernel.text import count, visible
from ledger.verdict.attestation.statement import by_code, uncorrected
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard, DrawnStanding
from ledger.views.report.summary.paragraph import Paragraph, set_all_apart, set_apart
from ledger.views.sentence import clauses_of

_MOST_RUNS = 3


def left_out(state: State, board: DrawnBoard, of_the_best: list[Finding]) -> Paragraph:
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
            set_apart(best.run.name),
            counts["answered"],
            count(counts["scored"], "scored case"),
            wording.missing_answer(board.metric),
        )
    if best.standing["worst_case"] not in (None, best.score):
        paragraph.say(
            "With the worst score for what is missing, it would be {}.", wording.score(best.standing["worst_case"])
        )

    _add_other_kinds(paragraph, board)
    if others := [split for split in state.held_out() if split not in board.splits]:
        cases = count(sum(len(split.cases) for split in others), "held-out case")
        paragraph.say("It does not count the {} in {}.", cases, set_all_apart([split.name for split in others]))
    unblinded = [row.run.name for row in board.rows_in("unblinded")]
    if unblinded and board.blind_rows:
        paragraph.say("Ranked apart, since they could have known the outcomes: {}.", set_all_apart(unblinded))
    if unanswered := [row.run.name for row in board.rows_in("unanswered")]:
        paragraph.say("Not ranked, since they answered nothing: {}.", set_all_apart(unanswered))
    tried = dict.fromkeys(run.name for split in board.splits for run in split.runs.values())
    if left_off := [name for name in tried if name in board.left_off]:
        first = [
            Markup("{} ({})").format(set_apart(name), visible(board.left_off[name])) for name in left_off[:_MOST_RUNS]
        ]
        if len(left_off) > len(first):
            first.append(Markup(f"and {len(left_off) - len(first):,} more"))
        paragraph.say("Also tried, but left off: {}.", Markup(", ").join(first))
    _add_before_corrections(paragraph, state, board)
    if clauses := list(clauses_of(by_code(of_the_best), best.run.mode)):
        paragraph.say("Bear in mind that {}.", wording.series(clauses, "and"))
    return paragraph


def _add_other_kinds(paragraph: Paragraph, board: DrawnBoard) -> None:
    by_kind = defaultdict(list)
    for split in board.splits:
        for case in split.cases:
            if case.kind is not board.kind:
                by_kind[case.kind].append(case)
    for kind, cases in by_kind.items():
        unscored = len([case for case in cases if case.counted_outcome() is None])
        fate = f"{unscored:,} voided or unresolved" if unscored else "scored apart"
        paragraph.say("It does not count the {} here ({}).", count(len(cases), f"{kind.called} case"), fate)


def _add_before_corrections(paragraph: Paragraph, state: State, board: DrawnBoard) -> None:
    """The best run's score then, and that of whichever other run was best then."""
    if not any(len(case.outcomes) > 1 and not case.is_voided for case in board.cases):
        return
    best, *others = board.blind_rows or board.rows[:1]

    def before(row: DrawnStanding) -> float:
        score = uncorrected(row.run.case_scores(board.kind, board.metric), board.metric, state.plan.average_over)
        assert score is not None, "a case that has a score had a first outcome"
        return score

    scores = Markup("{} scored {}").format(set_apart(best.run.name), wording.score(before(best)))
    if others:
        rival = min(others, key=before)
        scores += Markup(", and {} scored {}").format(set_apart(rival.run.name), wording.score(before(rival)))
    paragraph.say("Before outcomes were corrected, {}.", scores)
