"""Commands for auditors and release checks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger_cli import options as opt
from ledger_cli import output, render

if TYPE_CHECKING:
    from ledger import Policy

_witness_key = click.option("--witness-key", multiple=True, metavar="VKEY", help="Trust this witness.")
_trust = opt.together(
    click.option("--trust", multiple=True, metavar="PUBLIC_KEY", help="The creator must be one of these."),
    click.option("--trust-custodian", multiple=True, metavar="PUBLIC_KEY", help="The custodian must be one of these."),
    click.option("--checkpoint", multiple=True, metavar="FILE", help="The ledger must extend this checkpoint."),
    click.option("--tsa-root", multiple=True, metavar="FILE", help="Trust time stamps that chain to this certificate."),
    _witness_key,
    click.option(
        "--ask-witness", multiple=True, metavar="URL", help="The ledger must extend this witness's latest checkpoint."
    ),
    click.option("--due-by", metavar="DATE", help="Cases scheduled after this day are pending, not incomplete."),
    opt.scorers,
)


def _policy(options: opt.Options, settings: bool = False) -> "Policy":
    from ledger import Policy

    given = {
        name: value
        for name, value in opt.take(options, Policy).items()
        if value is not None and value is not False and value != ()
    }
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if not settings or not (file := next(filter(Path.is_file, files), None)):
        return Policy(**given)
    policy = Policy.from_pyproject(file, **given)
    if names := [name for name, value in vars(policy).items() if value != getattr(Policy, name) and name not in given]:
        output.say(f"Using {', '.join(names).replace('_', '-')} from {file}. An auditor should pass --no-config.")
    return policy


@click.command()
@click.argument("path", required=False)
@click.option("--require", multiple=True, metavar="CLAIM", help="Fail unless this claim is proved.")
@opt.flag("--strict", "Fail on warnings.")
@_trust
@click.option("--remember", metavar="FILE", help="Demand the checkpoint kept in FILE, then keep the new one.")
@click.option("--run", metavar="NAME", help="Gate on this run.")
@opt.split("Gate on this split alone. Default: all its held-out ones.")
@click.option("--max-score", type=float, metavar="X", help="The worst score that passes the gate.")
@click.option("--min-coverage", type=float, metavar="F", help="The least share of cases answered.")
@click.option(
    "--allow",
    multiple=True,
    metavar="WHAT",
    help="Lift a rule of the gate: unblinded, stale, any-split, late-voids, unresolved, corrections or not-primary.",
)
@opt.flag("--no-config", "Ignore [tool.ledger.verify] in the nearest pyproject.toml.")
@opt.common
def verify(no_config: bool, as_json: bool, **options: Any) -> int:
    """Check a ledger, and say what it proves."""
    policy = _policy(options, settings=not no_config)
    with opt.opened(options) as ledger:
        verdict = ledger.verify(policy, **options)
    render.show(verdict.to_dict(), as_json, render.verification)
    return 0 if verdict.ok else 1


@click.command()
@click.argument("path", required=False)
@click.option("--run", metavar="NAME", help="Only this run, case by case.")
@click.option("--case", metavar="CASE", help="Only this case.")
@opt.flag("--cases", "List every case. --json always does.")
@_trust
@opt.common
def audit(run: str | None, cases: bool, as_json: bool, **options: Any) -> int:
    """Show the order of events, and where each case went."""
    policy = _policy(options)
    with opt.opened(options) as ledger:
        found = ledger.audit(policy, run=run, **options)
    render.show(found, as_json, lambda found: render.audit(found, bool(cases or run or options["case"])))
    return 0 if found["ok"] else 1


@click.command()
@click.argument("path", required=False)
@click.option("-o", "--output", "file", default="report.html", metavar="FILE", help="Default: report.html.")
@_trust
@opt.common
def report(file: str, as_json: bool, **options: Any) -> int:
    """Write one self-contained HTML page."""
    policy = _policy(options)
    with opt.opened(options) as ledger:
        verdict = ledger.report(file, policy, **options)
    message = f"Wrote {file}" + ". The ledger fails verification, and the page says so." * (not verdict.ok)
    render.show({"output": file, "ok": verdict.ok}, as_json, lambda _: output.line(message))
    return 0 if verdict.ok else 1


@click.command()
@click.argument("path", required=False)
@opt.flag("--vkey", "Print instead the creator's verifier key, which a witness needs.")
@opt.common
def checkpoint(vkey: bool, as_json: bool, **options: Any) -> None:
    """Print the last commit as a signed note, to keep elsewhere."""
    with opt.opened(options) as ledger:
        found = ledger.checkpoint()
    render.show(found, as_json, lambda _: output.line(found["creator_vkey"] if vkey else found["note"][:-1]))


@click.command()
@click.option("--tsa", metavar="URL", help="An RFC 3161 time-stamping authority.")
@click.option("--witness", metavar="URL", help="A C2SP witness that knows this ledger.")
@_witness_key
@opt.common
def anchor(as_json: bool, **options: Any) -> None:
    """Record an outside receipt for the history so far."""
    with opt.opened(options) as ledger:
        result = ledger.anchor(**options)
    output.result(result, as_json, f"Receipt for {result.details['size']:,} events")
