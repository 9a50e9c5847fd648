"""What is proved and what is not, and whether that covers the result that the summary gives."""

from collections.abc import Iterator
from typing import Literal

from markupsafe import Markup

from ledger.kernel.codes import ClaimName
from ledger.verdict.verifier import Verification
from ledger.views.report import wording
from ledger.views.report.boards import DrawnBoard
from ledger.views.report.summary.paragraph import Paragraph, set_apart

# "blind": a blind held-out result is proved. "elsewhere": the claims were narrowed to something else.
Proof = Literal["blind", "elsewhere", "none"]


def proof_for(boards: list[DrawnBoard], verdict: Verification) -> Proof:
    if not any(_has_a_blind_result(board) for board in boards):
        return "none"
    for board in boards:
        is_of_its_split = verdict.split is None or [verdict.split] == [split.name for split in board.splits]
        is_of_its_best = verdict.run is None or [verdict.run] == [row.run.name for row in board.rows[:1]]
        if not is_of_its_split or not is_of_its_best:
            return "elsewhere"
    return "blind" if verdict.claims[ClaimName.ORDER].status == "proved" else "none"


def _has_a_blind_result(board: DrawnBoard) -> bool:
    if board.role != "held-out":
        return False
    scored = [case for case in board.cases if case.counted_outcome() is not None]
    return any(run.mode == "blind" and run.prediction(case) is not None for run in board.runs for case in scored)


def what_is_proved(
    boards: list[DrawnBoard], proof: Proof, verdict: Verification, claims: dict[str, wording.WordedClaim]
) -> Iterator[Paragraph]:
    proved = [name for name, claim in verdict.claims.items() if claim.status == "proved"]
    not_proved = [name for name in verdict.claims if name not in proved]

    paragraph = Paragraph("What is proved", begins_a_part=True)
    if not verdict.ok:
        paragraph.say('<strong class="failed">The ledger fails verification, so do not rely on these figures.</strong>')
    named = {"run": verdict.run, "split": verdict.split}
    if about := [Markup("the {} {}").format(noun, set_apart(name)) for noun, name in named.items() if name is not None]:
        paragraph.say("The claims are about {} alone.", Markup(" on ").join(about))
    paragraph.say("The ledger shows {}.", wording.series([f"that {claims[name].clause}" for name in proved], "and"))
    yield paragraph

    paragraph = Paragraph("What is not")
    if not_proved:
        clauses = [f"that {claims[name].clause}" for name in not_proved]
        paragraph.say("It does not show {}.", wording.series(clauses, "or"))
    is_covered = proof == "blind" and all(_has_a_blind_result(board) for board in boards)
    if is_covered and (ClaimName.CUSTODY in proved or ClaimName.PROSPECTIVE in proved):
        paragraph.say("No ledger can show that nobody learned an outcome elsewhere, or that no other ledger exists.")
    else:
        paragraph.say("<strong>Whoever ran the study could have known the outcomes.</strong>")
    yield paragraph
