"""Whether the best blind run is really better than the next."""

from math import comb

from markupsafe import Markup

from ledger.codes import Code
from ledger.errors import Finding
from ledger.report import wording
from ledger.report.boards import DrawnBoard
from ledger.report.summary.paragraph import Paragraph, set_apart
from ledger.text import count
from ledger.verify.attestation.statement import rival_of
from ledger.verify.caveats import Caveats
from ledger.verify.intervals import why_rough

_SIGNIFICANT = 0.05
_TOO_NARROW = (Code.SMALL_STRATA, Code.GROUP_ACROSS_CLUSTERS)


def the_gap(caveats: Caveats, board: DrawnBoard, of_the_best: list[Finding]) -> Paragraph:
    paragraph = Paragraph("Is the gap real?")
    if len(board.blind_rows) < 2:
        paragraph.say("There is no second blind run to compare it with.")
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
        _add_chance(paragraph, board, gap["ci"], gap["p_holm"], gap["clusters"])

    # What may have held the other run back.
    rival = rival_of(caveats, best.run, second.run, of_the_best)
    if imputed := second.standing["counts"]["imputed"]:
        paragraph.say("{} did not answer {}.", name, count(imputed, "case"))
    if board.uniform is not None and second.score > board.uniform:
        paragraph.say("{} is itself worse than guessing evenly.", name)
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

    best, second, *others = board.blind_rows
    allowing = f", allowing for all {comb(2 + len(others), 2):,} pairs of runs" if others else ""
    paragraph.gloss("Between equally good runs, so large a gap has a chance of p = {:.2g}{}.", p, allowing)
    if best.standing["ci"] and second.standing["ci"] and max(best.standing["ci"]) >= min(second.standing["ci"]):
        paragraph.gloss(
            "The runs' own intervals overlap, since hard cases are hard for both. That says little of the gap."
        )
