"""Writing the statement of a score that is to be cited."""

import json
from collections.abc import Sequence
from pathlib import Path

from ledger.results import Result
from ledger.running.code import Spec
from ledger.study.checking import sound_replay
from ledger.verify.attestation.sentence import sentence_of
from ledger.verify.attestation.shape import MAX_STATEMENT, parse_statement
from ledger.verify.attestation.statement import attested_runs, statement_of
from ledger.writer.output import output_file
from ledger.writer.workspace import Workspace


def attest(
    workspace: Workspace,
    run: str,
    output: Path,
    *,
    splits: Sequence[str],
    against: str | None,
    scorers: Sequence[Spec],
    force: bool,
) -> Result:
    with output_file(output, _is_a_statement, force=force) as draft, sound_replay(workspace, scorers) as replay:
        statement = statement_of(replay.state, replay.head, attested_runs(replay.state, run, splits, against))
        draft.write_bytes(json.dumps(statement, indent=2).encode() + b"\n")
    details = {"output": str(output), **replay.head.to_dict()}
    return Result(details=details | {"sentence": sentence_of(statement), "statement": statement})


def _is_a_statement(path: Path) -> bool:
    """Not one that has been signed, and so put in an envelope."""
    try:
        with path.open("rb") as file:
            parse_statement(file.read(MAX_STATEMENT + 1))
    except ValueError:
        return False
    return True
