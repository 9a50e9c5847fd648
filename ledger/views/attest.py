"""`ledger attest`: writing the statement of a score that is to be cited."""

import json
from pathlib import Path

from ledger.checks.verification import RegisteredChecks
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken
from ledger.kernel.state import Run
from ledger.results import Result
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.settings.publishing import AttestSettings
from ledger.store.output import output_file, refuse_private_output
from ledger.store.workspace import Workspace
from ledger.study.replay import sound_replay
from ledger.verdict.attestation import MAX_STATEMENT, attested_runs, parse_statement, statement_of
from ledger.views.sentence import sentence_of


def attest(workspace: Workspace, settings: AttestSettings) -> Result:
    output = Path(settings.output)
    refuse_private_output(output)  # before the replay, which is slow
    with sound_replay(workspace, settings.scorers) as replay:
        attested = attested_runs(replay.state, settings.run, settings.split, settings.against)
        statement = statement_of(replay.state, replay.head, attested, RegisteredChecks().statement_caveats)
    if not settings.force:
        names = [name for name in (settings.run, settings.against) if name is not None]
        _refuse_secrets([replay.state.runs[name] for name in names], output)
    with output_file(output, _is_a_statement, force=settings.force) as draft:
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
    secrets = detection.within_reach()
    for run in runs:
        if problem := secret_in_agent(run.agent, None, secrets):
            advice = f"Revoke it. Then --force writes {output}, in place of any file there."
            raise RuleBroken(
                Code.WOULD_LEAK, f'the statement would have run "{run.name}", of which {problem}. {advice}'
            )
