"""`ledger attest`: writing the statement of a score that is to be cited, if the verdict on it is a pass."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

from ledger.checks.verification import RegisteredChecks
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.replay import Replay
from ledger.kernel.state import Run, State
from ledger.results import Result
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.settings.publishing import AttestSettings
from ledger.store.output import output_file, refuse_private_output
from ledger.store.workspace import Workspace
from ledger.study.replay import sound_replay
from ledger.verdict import verifier
from ledger.verdict.analysis import analysis_of, governs, registered_rival
from ledger.verdict.attestation import (
    MAX_STATEMENT,
    AttestedRuns,
    Confirmed,
    attested_runs,
    parse_statement,
    statement_of,
)
from ledger.verdict.names import require_subset, run_named, tested_version
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import default_splits, has_score, splits_to_pool
from ledger.verdict.result import Verdict
from ledger.verdict.subject import default_run
from ledger.verdict.trust import read_trust
from ledger.views.labels import as_argument
from ledger.views.sentence import sentence_of
from ledger.views.verdict import waivers, waivers_given


def attest(workspace: Workspace, settings: AttestSettings) -> Result:
    output = Path(settings.output)
    policy = Policy(
        allow=settings.allow, ignore=settings.ignore, due_by=settings.due_by, max_missing=settings.max_missing
    )
    # These come before the replay, which is slow.
    refuse_private_output(output)
    verifier.require_known_codes(policy.ignore, RegisteredChecks())
    with sound_replay(workspace, settings.scorers) as replay:
        attested = _to_attest(replay.state, settings)
        statement = statement_of(replay.state, replay.head, attested)
        content = json.dumps(statement, indent=2).encode() + b"\n"
        verdict = _readers_verdict(replay, content, policy)
        _refuse_a_fail(verdict)
        sentence = sentence_of(Confirmed(statement, replay.state, attested), verdict)
    if not settings.force:
        _refuse_secrets([run.run for run in attested if run is not None], output)
    with output_file(output, _is_a_statement, force=settings.force) as draft:
        draft.write_bytes(content)
    command = _readers_command(workspace.path, output, policy, verdict)
    details = {"output": str(output), **replay.head.to_dict(), "sentence": sentence, "statement": statement}
    return Result(details=details | {"verdict": verdict, "command": command})


def _to_attest(state: State, settings: AttestSettings) -> AttestedRuns:
    """What the caller does not choose is as it was registered."""
    name = default_run(state, None) if settings.run is None else tested_version(state, settings.run, settings.split)
    if name is None:
        raise InputError("no run is the primary one. Name the run to attest.")
    splits = splits_to_pool(state, settings.split)
    analysis = analysis_of(run_named(state, name))
    if analysis is not None and not splits:
        splits = [split for split in default_splits(state, [name]) if split.analysis is analysis]
    where = settings.where
    if where is None:
        where = analysis.where if analysis is not None and governs(analysis, splits) else {}
    names = [split.name for split in splits]
    run = attested_runs(state, name, names, None, where).run
    require_subset(state, run.splits, settings.where or {})

    against = None if settings.against is None else tested_version(state, settings.against, settings.split)
    if against is None:
        rival = registered_rival(state, run)
        if rival is not None and all(has_score(rival, split) for split in run.splits):
            against = rival
    return attested_runs(state, name, names, against, where)


def _readers_verdict(replay: Replay, statement: bytes, policy: Policy) -> Verdict:
    """Return what a reader will get, who has these waivers and trusts no key."""
    trust = replace(read_trust(policy), attestation=parse_statement(statement))
    return verifier.judge(replay, policy, trust, RegisteredChecks(), lambda _: replay).verification.verdict


def _refuse_a_fail(verdict: Verdict) -> None:
    if verdict["result"] != "fail":
        return
    reasons = "; ".join(f"{reason['message']} ({reason['code']})" for reason in verdict["reasons"])
    raise RuleBroken(
        Code.VERDICT_FAILED,
        f"this score would fail a reader's `ledger verify`: {reasons}. "
        f"To attest it all the same, pass {waivers(verdict['reasons'])}. The reader must then waive that too.",
    )


def _readers_command(ledger: Path, statement: Path, policy: Policy, verdict: Verdict) -> str:
    """The files have their bare names, since the reader's folders are their own."""
    words = ["ledger", "verify", as_argument(ledger.name), "--attestation", as_argument(statement.name)]
    for metric in dict.fromkeys(score["metric"] for score in verdict["scores"] if score["custom_metric"]):
        words += ["--scorer", f"FILE.py:{metric}"]
    if verdict["waived"]:
        words += waivers_given(policy)
    return shlex.join(words)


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
