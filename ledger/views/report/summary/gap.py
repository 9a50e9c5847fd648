"""Whether the best blind run is really better than the next."""

from math import comb

from markupsafe import Markup

from ledger.checks.caveats import Caveats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import State
from ledger.kernel.text import count
from ledger.scoring.intervals import why_rough
from ledger.verdict.attestation.statement import rival_of
from ledger.verdict.not_worse import is_shown_better
from ledger.verdict.policy import Policy
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard
from ledger.views.report.summary.paragraph import Paragraph, set_apart

_SIGNIFICANT = 0.05
_TOO_NARROW = (Code.SMALL_STRATA, Code.GROUP_ACROSS_CLUSTERS)


def the_gap(caveats: Caveats, board: DrawnBoard, of_the_best: list[Finding]) -> Paragraph:
    paragraph = Paragraph("Is the gap real?")
    if len(board.blind_rows) < 2:
        paragraph.say("There is no second blind run with a result, so there is no gap to judge.")
        return paragraph
    best, second = board.rows[:2]
    gap = second.gap
    assert gap is not None and gap["difference"] is not None, "every run of a tier is tested against its leader"
    name = set_apart(second.run.name)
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
        _add_chance(paragraph, caveats.state, board, gap["ci"], gap["p_holm"], gap["clusters"])

    # What may have held the other run back.
    rival = rival_of(caveats, best.run, second.run, of_the_best)
    if imputed := second.standing["counts"]["imputed"]:
        missing = wording.missing_answer(board.metric)
        paragraph.say("{} did not answer {}, and a missing answer counts as {}.", name, count(imputed, "case"), missing)
    if board.uniform is not None and second.score > board.uniform:
        paragraph.say("{} is itself worse than guessing evenly.", name)
    if rival["failed_searches"]:
        paragraph.say("A search by {} failed or was degraded on {}.", name, count(rival["failed_searches"], "case"))
    if rival["different_evidence"]:
        paragraph.say("The two saw different saved evidence on {}.", count(rival["different_evidence"], "case"))
    if any(caveat["code"] == Code.DIFFERENT_SEARCHES for caveat in rival["caveats"]):
        paragraph.say("The two did not have the same means to search for evidence.")
    return paragraph


def _add_chance(
    paragraph: Paragraph, state: State, board: DrawnBoard, ci: list[float], p: float, clusters: int
) -> None:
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

    best, second, *others = board.blind_rows
    allowing = f", allowing for all {comb(2 + len(others), 2):,} pairs of runs" if others else ""
    paragraph.gloss("Between equally good runs, so large a gap has a chance of p = {:.2g}{}.", p, allowing)
    if best.standing["ci"] and second.standing["ci"] and max(best.standing["ci"]) >= min(second.standing["ci"]):
        paragraph.gloss("The runs' own intervals overlap, but the gap is judged by comparing them on the same cases.")


def _survives_a_strict_count(state: State, board: DrawnBoard) -> bool:
    """The gate's count. Cases with no outcome are excused, unless some are sealed, and so may have been held back."""
    best, second = board.rows[:2]
    is_any_held_back = any(case.progress == "sealed" for case in board.cases)
    policy = Policy(run=best.run.name, allow=[] if is_any_held_back else ["unresolved"])
    return is_shown_better(state, best.run, second.run, board.kind, policy)
