"""Commands for auditors and release checks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.kernel.text import count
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
    click.option(
        "--max-missing", type=float, metavar="F", help="For `complete`, the share of a split that may be missing."
    ),
    opt.scorers,
)
_running_again = opt.together(
    click.option("--mount", multiple=True, metavar="PATH", help="Your own copy of the run's mount of that name."),
    click.option("--concurrency", type=int, metavar="N", help="Cases to run at once. Default: one a core, up to 4."),
    click.option("--timeout", type=float, metavar="SECONDS", help="For each case in the sandbox. Default: 600."),
    opt.max_memory,
)


def _given_policy(options: opt.Options) -> opt.Options:
    """Remove the options that are fields of `Policy`, and return those that the user gave."""
    from ledger import Policy

    given = opt.given(opt.take(options, Policy))
    return {name: value for name, value in given.items() if value is not False and value != ()}


def _policy(options: opt.Options) -> "Policy":
    from ledger import Policy

    return Policy(**_given_policy(options))


def _policy_with_settings(options: opt.Options) -> "Policy":
    """As `_policy`, on top of the nearest pyproject.toml."""
    from ledger import Policy

    given = _given_policy(options)
    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / "pyproject.toml"
        if file.is_file():
            policy = Policy.from_pyproject(file, **given)
            if policy.settings:
                names = ", ".join(policy.settings.options())
                output.say(f"Using {names} from {file}. An auditor should pass --no-config.")
            return policy
    return Policy(**given)


@click.command()
@click.argument("path", required=False)
@click.option("--require", multiple=True, metavar="CLAIM", help="Fail unless this claim is proved.")
@opt.flag("--strict", "Fail on warnings.")
@click.option("--ignore", multiple=True, metavar="CODE", help="Let --strict pass this warning. It is still listed.")
@_trust
@click.option("--remember", metavar="FILE", help="Demand the checkpoint kept in FILE, then keep the new one.")
@click.option(
    "--attestation", metavar="FILE", help="Recompute this statement of `ledger attest`, and fail if it differs."
)
@click.option("--run", metavar="NAME", help="Gate on this run, and judge the claims on it alone.")
@opt.split("Judge the claims and any gate on this split alone.")
@click.option("--max-score", type=float, metavar="X", help="The worst score that passes the gate.")
@click.option("--min-coverage", type=float, metavar="F", help="The least share of cases answered.")
@click.option("--not-worse-than", metavar="RUN", help="The gated run must be shown to be no worse than this one.")
@click.option(
    "--margin", type=float, metavar="X", help="The highest that their paired 95% interval may reach. Default: 0."
)
@click.option("--agent-file", metavar="PATH", help="The gated run must have pinned this source file, prompt or bundle.")
@click.option(
    "--allow",
    multiple=True,
    metavar="WHAT",
    help="Lift a rule of the gate: unblinded, stale, any-split, late-voids, unresolved, corrections, "
    "not-primary, thin-strata, additions, different-evidence or narrow-interval. "
    "Or withheld, to check a published copy.",
)
@opt.flag("--reproduce", "Run the agents again from the record, and fail unless every prediction matches.")
@_running_again
@opt.flag("--no-config", "Ignore [tool.ledger.verify] in the nearest pyproject.toml.")
@opt.common
def verify(no_config: bool, as_json: bool, **options: Any) -> int:
    """Check a ledger, and say what it proves."""
    from ledger.verdict.verifier import verify_file

    policy = _policy(options) if no_config else _policy_with_settings(options)
    if options["scorers"] or policy.needs_more_than_the_trusted_base:
        with opt.opened(options, collects_garbage=policy.reproduce) as ledger:
            verdict = ledger.verify(policy, **options)
    else:
        # Not through `Ledger`, so that nothing is loaded but the trusted base, which an auditor can read.
        with opt.working() as bar:
            verdict = verify_file(Path(opt.ledger_path(options)).absolute(), policy, bar)
    render.show(verdict.to_dict(), as_json, render.verification)
    return 0 if verdict.ok else 1


@click.command()
@click.argument("run")
@opt.split("Default: all its held-out splits.")
@click.option("--sample", type=int, metavar="N", help="Only N of its predictions, drawn at random here.")
@_running_again
@opt.common
def reproduce(as_json: bool, **options: Any) -> int:
    """Run a stored agent again, offline, and check its predictions."""
    with opt.opened(options, collects_garbage=True) as ledger:
        result = ledger.reproduce(**options)
    render.show(result.to_dict(), as_json, render.reproduction)
    return 0 if result.details["ok"] else 1


@click.command()
@click.argument("path", required=False)
@click.option("--run", metavar="NAME", help="Only this run, case by case.")
@click.option("--case", metavar="CASE", help="Only this case.")
@opt.flag("--cases", "List every case. --json always does.")
@click.option("--allow", multiple=True, type=click.Choice(["withheld"]), help="Accept a published copy.")
@_trust
@opt.common
def audit(run: str | None, cases: bool, as_json: bool, **options: Any) -> int:
    """Show the order of events, and where each case went."""
    policy = _policy(options)
    by_case = bool(cases or run or options["case"])
    with opt.opened(options) as ledger:
        found = ledger.audit(policy, run=run, per_case=by_case or as_json, **options)
    render.show(found, as_json, lambda found: render.audit(found, by_case=by_case))
    return 0 if found["ok"] else 1


@click.command()
@click.argument("path", required=False)
@click.option("-o", "--output", "file", default="report.html", metavar="FILE", help="Default: report.html.")
@opt.force
@_trust
@opt.common
def report(file: str, as_json: bool, **options: Any) -> int:
    """Write one self-contained HTML page."""
    policy = _policy(options)
    with opt.opened(options) as ledger:
        verdict = ledger.report(file, policy, **options)
    message = f"Wrote {file}"
    if not verdict.ok:
        message += ". The ledger fails verification, and the page says so."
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
    text = found["creator_vkey"] if vkey else found["note"].removesuffix("\n")
    render.show(found, as_json, lambda _: output.line(text))


@click.command()
@click.option("--tsa", metavar="URL", help="An RFC 3161 time-stamping authority.")
@click.option("--witness", metavar="URL", help="A C2SP witness that knows this ledger.")
@_witness_key
@opt.common
def anchor(as_json: bool, **options: Any) -> None:
    """Record an outside receipt for the history so far."""
    with opt.opened(options) as ledger:
        result = ledger.anchor(**options)
    output.result(result, as_json, f"Receipt for {count(result.details['size'], 'event')}")
