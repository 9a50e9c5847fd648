"""Commands for auditors and release checks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.kernel.text import count
from ledger_cli import output, render, verdicts
from ledger_cli.commands import Call, command, ledger_argument, refuse, working

if TYPE_CHECKING:
    from ledger import Policy


def _policy(given: dict[str, Any], config: str | None, no_config: bool) -> "Policy":
    """Return the policy of these options, on top of the named settings or the nearest pyproject.toml."""
    from ledger import InputError, Policy
    from ledger.verdict.policy import settings_in

    if no_config:
        refuse("config", "--no-config reads no file")
        return Policy(**given)
    if config is None:
        policy = Policy.from_nearest_pyproject(Path.cwd(), **given)
    elif settings_in(Path(config)):
        policy = Policy.from_pyproject(config, **given)
    else:  # or its gate would be off, and nothing would say so
        raise InputError(f"{config} has no settings in [tool.ledger.verify]. Add them, or drop --config.")
    if policy.settings:
        output.say(f"Using {', '.join(policy.settings.options())} from {policy.settings.file}.")
    return policy


@command("checking:VerifySettings")
@ledger_argument
@click.option("--details", is_flag=True, help="Also list the claims, the notes and any attestation's sentence.")
@click.option("--config", metavar="FILE", help="Take settings from [tool.ledger.verify] in this file.")
@click.option("--no-config", is_flag=True, help="Ignore [tool.ledger.verify] in the nearest pyproject.toml.")
def verify(call: Call, details: bool, config: str | None, no_config: bool) -> int:
    """Check a ledger, and give the verdict on its score."""
    from ledger.views.verify import verify_file

    scorers = call.options.pop("scorers", ())
    policy = _policy(call.options, config, no_config)
    if scorers or policy.needs_more_than_the_trusted_code:
        with call.open(collects_garbage=policy.reproduce) as ledger:
            verdict = ledger.verify(policy, scorers=scorers)
    else:
        # Not through `Ledger`, so that little is loaded beside the trusted code, which an auditor can read.
        with working() as bar:
            verdict = verify_file(Path(call.path).absolute(), policy, bar)
    render.show(verdict.to_dict(), call.as_json, lambda found: verdicts.verification(found, details=details))
    return 0 if verdict.ok else 1


@command("checking:ReproduceSettings")
def reproduce(call: Call) -> int:
    """Run a stored agent again, offline, and check its predictions."""
    with call.open(collects_garbage=True) as ledger:
        result = ledger.reproduce(**call.arguments())
    render.show(result.to_dict(), call.as_json, render.reproduction)
    return 0 if result.details["ok"] else 1


@command("checking:AuditSettings")
@ledger_argument
@click.option("--cases", is_flag=True, help="List every case. --json always does.")
def audit(call: Call, cases: bool) -> int:
    """Show the order of events, and where each case went."""
    by_case = cases or "run" in call.options or "case" in call.options
    with call.open() as ledger:
        found = ledger.audit(per_case=by_case or call.as_json, **call.arguments())
    render.show(found, call.as_json, lambda found: verdicts.audit(found, by_case=by_case))
    return 0 if found["ok"] else 1


@command("checking:ReportSettings")
@ledger_argument
def report(call: Call) -> int:
    """Write one self-contained HTML page."""
    from ledger.settings.checking import DEFAULT_REPORT

    with call.open() as ledger:
        verdict = ledger.report(**call.arguments())
    file = call.options.get("output", DEFAULT_REPORT)
    message = f"Wrote {file}"
    if not verdict.ok:
        message += ". The verdict is a fail, and the page says so."
    render.show(
        {"output": file, "ok": verdict.ok, "verdict": verdict.verdict}, call.as_json, lambda _: output.line(message)
    )
    return 0 if verdict.ok else 1


@command()
@ledger_argument
@click.option("--vkey", is_flag=True, help="Print instead the creator's verifier key, which a witness needs.")
def checkpoint(call: Call, vkey: bool) -> None:
    """Print the last commit as a signed note, to keep elsewhere."""
    with call.open() as ledger:
        found = ledger.checkpoint()
    text = found["creator_vkey"] if vkey else found["note"].removesuffix("\n")
    render.show(found, call.as_json, lambda _: output.line(text))


@command("publishing:AnchorSettings")
def anchor(call: Call) -> None:
    """Record an outside receipt for the history so far."""
    with call.open() as ledger:
        result = ledger.anchor(**call.arguments())
    output.result(result, call.as_json, f"Receipt for {count(result.details['size'], 'event')}")
