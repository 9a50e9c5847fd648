"""Commands that make a study, and put cases and outcomes into it."""

from typing import TYPE_CHECKING

import click

from ledger_cli import applying, boards, output, render, verdicts
from ledger_cli.commands import Call, command, refuse, working

if TYPE_CHECKING:
    from ledger import Ledger


@command("study:ApplySettings")
def apply(call: Call) -> int:
    """Bring a ledger up to a study file. Repeat it to resume.

    FILE is by default study.toml, and the ledger is by default ledger.db in the same folder.
    """
    from ledger import Ledger

    with working(collects_garbage=True) as bar:
        result = Ledger.apply(db=call.named_path, key=call.key, progress=bar, **call.arguments())
    render.show(result.to_dict(), call.as_json, applying.applied)
    verification = result.details["verification"]
    return 0 if verification is None or verification["ok"] else 1


@command()
@click.argument("folder", metavar="[DIR]", default="ledger-demo")
def demo(call: Call, folder: str) -> int:
    """Run a whole backtest offline, on Seattle's weather.

    DIR (default: ledger-demo) gets the ledger, its report, and its study.toml with the other files to edit.
    """
    from ledger.demo.study import run_demo

    refuse("db", f"the demo's ledger is made in {folder}")
    with working():
        board, verdict = run_demo(folder, call.key)
    if call.as_json:
        output.emit({"folder": folder, **board, "verification": verdict.to_dict()})
    else:
        output.line("Will it rain in Seattle tomorrow? NOAA's daily figures; their index times are assumed.\n")
        boards.comparison(board)
        output.line()
        verdicts.verification(verdict.to_dict(), details=False)
        output.say(f"\nThe ledger, report.html and study.toml are in {folder}. Start with its README.md.")
        output.say(
            "To let a stranger run an agent again, use `ledger run --sandbox`, then `ledger verify --reproduce`."
        )
    return 0 if verdict.ok else 1


def _made(ledger: "Ledger", call: Call) -> None:
    head = ledger.checkpoint()
    if call.as_json:
        output.emit(
            {"path": str(ledger.path), "created": ledger.created, "origin": head["origin"], "size": head["size"]}
        )
    elif ledger.created:
        output.line(f"Created {ledger.path} ({head['origin']})")
    else:
        output.line(f"Skipped, as it exists already: {ledger.path} ({head['origin']})")


@command("study:InitSettings")
def init(call: Call) -> None:
    """Make a ledger, and fix its plan for good."""
    from ledger import Ledger

    with working():
        ledger = Ledger.init(call.path, key=call.key, **call.arguments())
    _made(ledger, call)


@command()
@click.argument("path", metavar="SOURCE")
@click.argument("new")
def fork(call: Call, new: str) -> None:
    """Start your own ledger from another's cases and evidence."""
    with call.open() as source:
        ledger = source.fork(new)
    _made(ledger, call)
    output.say("Runs over the inherited cases are unblinded: pass --unblinded on a held-out split.")


@command("study:DeclareSettings")
def declare(call: Call) -> None:
    """Declare cases, sealing any outcome column."""
    with call.open() as ledger:
        result = ledger.declare(**call.arguments())
    splits = ", ".join(f"{name} {size:,}" for name, size in result.details["splits"].items())
    output.result(result, call.as_json, f"Cases ({splits})")


@command("study:SealSettings")
def seal(call: Call) -> None:
    """Commit to outcomes without showing them."""
    with call.open() as ledger:
        result = ledger.seal(**call.arguments())
    output.result(result, call.as_json, "Outcomes")


@command("study:RevealSettings")
def reveal(call: Call) -> None:
    """Open a split's outcomes. This cannot be undone.

    FILE adds outcomes that were not sealed.
    """
    with call.open() as ledger:
        result = ledger.reveal(**call.arguments())
    output.result(result, call.as_json, f"Outcomes of {result.details['split']}")
    if call.options.get("score") and not call.as_json:
        render.scores(result.details)


@command("study:VoidSettings")
def void(call: Call) -> None:
    """Take cases out of the scores, on the record."""
    with call.open() as ledger:
        result = ledger.void(**call.arguments())
    output.result(result, call.as_json, "Cases")


@command("study:CorrectSettings")
def correct(call: Call) -> None:
    """Change revealed outcomes; an empty one is withdrawn."""
    with call.open() as ledger:
        result = ledger.correct(**call.arguments())
    output.result(result, call.as_json, "Outcomes")
