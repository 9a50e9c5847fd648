"""The sentences with which the report opens. Each is made from the figures of its most guarded leaderboards."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from ledger.checks.caveats import Caveats
from ledger.kernel.state import State
from ledger.kernel.text import count
from ledger.verdict.attestation.statement import caveats_of
from ledger.verdict.pooling import MOST_GUARDED_FIRST
from ledger.verdict.verifier import Verification
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard
from ledger.views.report.summary.best import what_was_forecast, who_did_best
from ledger.views.report.summary.gap import the_gap
from ledger.views.report.summary.left_out import left_out
from ledger.views.report.summary.paragraph import Paragraph
from ledger.views.report.summary.proof import Proof, proof_for, what_is_proved

_MOST_BOARDS = 3


class Summary(NamedTuple):
    boards: list[DrawnBoard]  # that it speaks of
    proof: Proof
    paragraphs: list[Paragraph]


def summary_of(
    caveats: Caveats, boards: list[DrawnBoard], verdict: Verification, claims: dict[str, wording.WordedClaim]
) -> Summary:
    headline = _headline_boards(boards)
    chosen = headline[:_MOST_BOARDS]
    paragraphs = []
    if not headline:
        paragraphs.append(_no_result(caveats.state))
    if len({board.split for board in headline}) > 1:
        paragraphs.append(Paragraph("No overall result"))
        paragraphs[-1].say("No run finished all of the {} splits, so each has a result of its own.", headline[0].role)
    for board in chosen:
        paragraphs += _of_a_board(caveats, board, boards)
    if len(headline) > len(chosen):
        paragraphs.append(Paragraph("Other results"))
        paragraphs[-1].say("This summary leaves out {}, below.", count(len(headline) - len(chosen), "more leaderboard"))
    proof = proof_for(chosen, verdict)
    paragraphs += what_is_proved(chosen, proof, verdict, claims)

    said: list[Markup] = []  # a term is explained once
    for paragraph in paragraphs:
        paragraph.glosses = [gloss for gloss in paragraph.glosses if gloss not in said]
        said += paragraph.glosses
    return Summary(chosen, proof, paragraphs)


def _headline_boards(boards: list[DrawnBoard]) -> list[DrawnBoard]:
    """Of the most guarded role that has any result: its pooled boards, or failing those, each split's."""
    with_a_result = [
        board for board in boards if board.runs and any(case.counted_outcome() is not None for case in board.cases)
    ]
    for role in MOST_GUARDED_FIRST:
        if of_the_role := [board for board in with_a_result if board.role == role]:
            return [board for board in of_the_role if board.is_pooled] or of_the_role
    return []


def _no_result(state: State) -> Paragraph:
    paragraph = Paragraph("No result")
    paragraph.say("No finished run has a case with an outcome that counts, so there is no score.")
    if voided := len([case for case in state.cases.values() if case.is_voided]):
        paragraph.say("The study voided {:,} of its {}, which takes them out.", voided, count(len(state.cases), "case"))
    return paragraph


def _of_a_board(caveats: Caveats, board: DrawnBoard, boards: list[DrawnBoard]) -> Iterator[Paragraph]:
    alone = [
        each
        for each in boards
        if board.is_pooled and not each.is_pooled and (each.role, each.kind) == (board.role, board.kind)
    ]
    yield what_was_forecast(board)
    yield who_did_best(caveats.state, board, alone)
    if not board.rows:
        return
    of_the_best = caveats_of(caveats, [board.rows[0].run])
    if board.blind_rows:
        yield the_gap(caveats, board, of_the_best)
    yield left_out(caveats.state, board, of_the_best)
