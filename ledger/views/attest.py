"""`ledger attest`: writing the statement of a score that is to be cited."""

import json
from collections.abc import Sequence
from pathlib import Path

from ledger.checks.verification import RegisteredChecks
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken
from ledger.kernel.state import Run
from ledger.results import Result
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.store.output import output_file, refuse_private_output
from ledger.store.workspace import Workspace
from ledger.study.verify import sound_replay
from ledger.usercode.loading import Spec
from ledger.verdict.attestation import MAX_STATEMENT, attested_runs, parse_statement, statement_of
from ledger.views.sentence import sentence_of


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
    refuse_private_output(output)  # before the replay, which is slow
    with sound_replay(workspace, scorers) as replay:
        attested = attested_runs(replay.state, run, splits, against)
        statement = statement_of(replay.state, replay.head, attested, RegisteredChecks().statement_caveats)
    if not force:
        _refuse_secrets([replay.state.runs[name] for name in (run, against) if name is not None], output)
    with output_file(output, _is_a_statement, force=force) as draft:
        draft.write_bytes(json.dumps(statement, indent=2).encode() + b"\n")
    details = {"output": str(output), **replay.head.to_dict()}
    return Result(details=details | {"sentence": sentence_of(statement), "statement": statement})


def _is_a_statement(path: Path) -> bool:
    """Return whether the file is a bare statement. One that was signed is in an envelope, and does not count."""
    try:
        with path.open("rb") as file:
            parse_statement(file.read(MAX_STATEMENT + 1))
    except ValueError:
        return False
    return True


def _refuse_secrets(runs: list[Run], output: Path) -> None:
    """Raise if the statement would leak a secret. It has its runs' commands and configs.

    An earlier release let more secrets through into those.
    """
    secrets = detection.at_hand()
    for run in runs:
        if problem := secret_in_agent(run.agent, None, secrets):
            advice = f"Revoke it. Then --force writes {output}, in place of any file there."
            raise RuleBroken(
                Code.WOULD_LEAK, f'the statement would have run "{run.name}", of which {problem}. {advice}'
            )
