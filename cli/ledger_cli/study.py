"""Commands that make a study, and put cases and outcomes into it."""

from typing import TYPE_CHECKING, Any

import click

from ledger_cli import boards, output, render
from ledger_cli import options as opt

if TYPE_CHECKING:
    from ledger import Ledger


@click.command()
@click.argument("folder", metavar="[DIR]", default="ledger-demo")
@opt.common
def demo(folder: str, db: str, key: str | None, as_json: bool) -> int:
    """Run a whole backtest offline, on Seattle's weather.

    DIR (default: ledger-demo) gets the ledger, its report, and files to edit.
    """
    from ledger.demo.study import run_demo

    opt.refuse("db", f"the demo's ledger is made in {folder}")
    with opt.working():
        board, verdict = run_demo(folder, key)
    if as_json:
        output.emit({"folder": folder, **board, "verification": verdict.to_dict()})
    else:
        output.line("Will it rain in Seattle tomorrow? NOAA's daily figures; their index times are assumed.\n")
        boards.comparison(board)
        output.line()
        render.verification(verdict.to_dict())
        output.say(f"\nThe ledger, report.html and the study's files are in {folder}. Start with its README.md.")
        output.say(
            "To let a stranger run an agent again, use `ledger run --sandbox`, then `ledger verify --reproduce`."
        )
    return 0 if verdict.ok else 1


def _made(ledger: "Ledger", as_json: bool) -> None:
    head = ledger.checkpoint()
    if as_json:
        output.emit(
            {"path": str(ledger.path), "created": ledger.created, "origin": head["origin"], "size": head["size"]}
        )
    elif ledger.created:
        output.line(f"Created {ledger.path} ({head['origin']})")
    else:
        output.line(f"Skipped, as it exists already: {ledger.path} ({head['origin']})")


@click.command()
@click.option("--metric", type=click.Choice(["brier", "log"]), default="brier", help="Default: brier.")
@click.option(
    "--missing",
    type=click.Choice(["uniform", "worst"]),
    default="uniform",
    help="How a missing answer counts. Default: uniform.",
)
@click.option(
    "--average-over", metavar="TAG", help="Weigh alike each value of this tag, or each horizon, cutoff or group."
)
@click.option("--custodian", metavar="PUBLIC_KEY", help="The key that alone seals and reveals. Default: yours.")
@click.option("--custom-metric", metavar="FILE.py:FUNCTION", help="The metric for custom cases.")
@click.option("--worst", type=float, metavar="X", help="The custom metric's worst score.")
@opt.common
def init(db: str, as_json: bool, **options: Any) -> None:
    """Make a ledger, and fix its plan for good."""
    from ledger import Ledger

    with opt.working():
        ledger = Ledger.init(db, **options)
    _made(ledger, as_json)


@click.command()
@click.argument("path", metavar="SOURCE")
@click.argument("new")
@opt.common
def fork(new: str, as_json: bool, **options: Any) -> None:
    """Start your own ledger from another's cases and evidence."""
    with opt.opened(options) as source:
        ledger = source.fork(new)
    _made(ledger, as_json)
    output.say("Runs over the inherited cases are unblinded: pass --unblinded on a held-out split.")


@click.command()
@click.argument("cases", metavar="FILE")
@opt.split("train, train-*, dev and dev-* have those roles; others are held out. Default: test.")
@click.option("--split-at", metavar="DATE", help="Split by time into train, dev-straddle and test.")
@click.option("--show", multiple=True, metavar="COLUMN", help="Put this column in the brief's context.")
@click.option("--tag", multiple=True, metavar="COLUMN", help="Keep this column for grouping, hidden from agents.")
@click.option(
    "--lead-days",
    metavar="N[,N...]",
    callback=opt.whole_numbers,
    help="Put each cutoff N days before `resolves`. Several give a case each, with the id ID@CUTOFF.",
)
@opt.flag("--dry-run", "Check the file and write nothing.")
@opt.skip_sealed
@opt.file
@opt.common
def declare(as_json: bool, **options: Any) -> None:
    """Declare cases, sealing any outcome column."""
    with opt.opened(options) as ledger:
        result = ledger.declare(reading=opt.reading(options), **options)
    splits = ", ".join(f"{name} {size:,}" for name, size in result.details["splits"].items())
    output.result(result, as_json, f"Cases ({splits})")


@click.command()
@click.argument("outcomes", metavar="FILE")
@opt.skip_sealed
@opt.outcome_file
@opt.common
def seal(as_json: bool, **options: Any) -> None:
    """Commit to outcomes without showing them."""
    with opt.opened(options) as ledger:
        result = ledger.seal(reading=opt.reading(options), **options)
    output.result(result, as_json, "Outcomes")


@click.command()
@click.argument("outcomes", metavar="[FILE]", required=False)
@opt.split_or_rounds
@opt.flag("--close-runs", "First close the blind runs that are in the way.")
@opt.flag("--force", "Reveal a held-out split that has no run.")
@click.option("--restored", metavar="REASON", help="Reveal on a backup that lacks an earlier reveal. This is reported.")
@opt.flag("--score", "Also record the scores, without verifying a second time.")
@opt.scorers
@opt.outcome_file
@opt.common
def reveal(as_json: bool, **options: Any) -> None:
    """Open a split's outcomes. This cannot be undone.

    FILE adds outcomes that were not sealed.
    """
    with opt.opened(options) as ledger:
        result = ledger.reveal(reading=opt.reading(options), **options)
    output.result(result, as_json, f"Outcomes of {result.details['split']}")
    if options["score"] and not as_json:
        render.scores(result.details)


@click.command()
@click.argument("cases", metavar="CASE...", nargs=-1)
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is recorded.")
@opt.flag("--given-away", "Void the cases of --split that another's reveal gave away, unless they have a blind answer.")
@opt.split("For --given-away. Default: the only held-out split.")
@opt.common
def void(as_json: bool, **options: Any) -> None:
    """Take cases out of the scores, on the record."""
    with opt.opened(options) as ledger:
        result = ledger.void(**options)
    output.result(result, as_json, "Cases")


@click.command()
@click.argument("outcomes", metavar="FILE")
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is recorded.")
@opt.outcome_file
@opt.common
def correct(as_json: bool, **options: Any) -> None:
    """Change revealed outcomes; an empty one is withdrawn."""
    with opt.opened(options) as ledger:
        result = ledger.correct(reading=opt.reading(options), **options)
    output.result(result, as_json, "Outcomes")
