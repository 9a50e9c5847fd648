"""Commands for auditors and release checks."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.kernel.text import count
from ledger_cli import output, render
from ledger_cli.commands import Call, command, ledger_argument, working

if TYPE_CHECKING:
    from ledger import Policy


def _policy_with_settings(given: dict[str, Any]) -> "Policy":
    """Return the policy of these options, on top of the nearest pyproject.toml."""
    from ledger import Policy

    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / "pyproject.toml"
        if file.is_file():
            policy = Policy.from_pyproject(file, **given)
            if policy.settings:
                names = ", ".join(policy.settings.options())
                output.say(f"Using {names} from {file}. An auditor should pass --no-config.")
            return policy
    return Policy(**given)


@command("checking:VerifySettings")
@ledger_argument
@click.option("--no-config", is_flag=True, help="Ignore [tool.ledger.verify] in the nearest pyproject.toml.")
def verify(call: Call, no_config: bool) -> int:
    """Check a ledger, and say what it proves."""
    from ledger import Policy
    from ledger.views.verify import verify_file

    scorers = call.options.pop("scorers", ())
    policy = Policy(**call.options) if no_config else _policy_with_settings(call.options)
    if scorers or policy.needs_more_than_the_trusted_code:
        with call.open(collects_garbage=policy.reproduce) as ledger:
            verdict = ledger.verify(policy, scorers=scorers)
    else:
        # Not through `Ledger`, so that little is loaded beside the trusted code, which an auditor can read.
        with working() as bar:
            verdict = verify_file(Path(call.path).absolute(), policy, bar)
    render.show(verdict.to_dict(), call.as_json, render.verification)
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
@click.option("--allow", multiple=True, type=click.Choice(["withheld"]), help="Accept a published copy.")
def audit(call: Call, cases: bool, allow: tuple[str, ...]) -> int:
    """Show the order of events, and where each case went."""
    from ledger import Policy

    by_case = cases or "run" in call.options or "case" in call.options
    arguments = call.arguments()
    policy = replace(arguments.pop("policy", Policy()), allow=allow)
    with call.open() as ledger:
        found = ledger.audit(policy, per_case=by_case or call.as_json, **arguments)
    render.show(found, call.as_json, lambda found: render.audit(found, by_case=by_case))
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
        message += ". The ledger fails verification, and the page says so."
    render.show({"output": file, "ok": verdict.ok}, call.as_json, lambda _: output.line(message))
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
