"""Commands for evidence and runs."""

from typing import TYPE_CHECKING

from ledger.kernel.text import count
from ledger.views.labels import dollars
from ledger_cli import output, render
from ledger_cli.commands import Call, command, working

if TYPE_CHECKING:
    from ledger import Result


@command("evidence:FetchSettings")
def fetch(call: Call) -> None:
    """Search for each case's evidence as of its cutoff."""
    with call.open(collects_garbage=True) as ledger:
        result = ledger.fetch(**call.arguments())
    headline = f"Evidence set {result.details['set']}"
    if result.details["cost"] is not None:
        headline += f", cost {result.details['cost']:g}"
    output.result(result, call.as_json, headline)


@command("views:BriefSettings")
def brief(call: Call) -> None:
    """Print all that an agent is shown for a case."""
    with call.open() as ledger:
        found = ledger.brief(**call.arguments())
    render.show(found.to_dict(), call.as_json, render.brief)


def _ran(result: "Result", call: Call) -> None:
    about = result.details
    state = "closed" if about["closed"] else "open"
    headline = f"Run {about['run']} on {about['split']} ({about['mode']}, {state})"
    if about.get("dry_run"):
        headline = f"Dry run of {about['run']} on {about['split']} ({about['mode']})"
        if about["estimate"]:
            headline += f", for about {dollars(about['estimate'])}"
    if about.get("cost") is not None:
        headline += f", cost {dollars(about['cost'])}"
    output.result(result, call.as_json, headline)
    if about.get("messages") and not call.as_json:
        output.line(f'\nThe messages for "{about["case"]}":')
        for message in about["messages"]:
            output.line(f"\n[{message['role']}]\n{message['content']}")


@command("runs:RunSettings")
def run(call: Call) -> None:
    """Ask an agent about each case. Repeat it to resume."""
    with call.open(collects_garbage=True) as ledger:
        result = ledger.run(**call.arguments())
    _ran(result, call)


@command("runs:PackSettings")
def pack(call: Call) -> None:
    """Write an agent as one file, to enter a contest."""
    from ledger import Ledger

    with working(collects_garbage=True):
        result = Ledger.pack(**call.arguments())
    holds = f"{count(result.counts['files'], 'file')} and {count(result.counts['packages'], 'pinned package')}"
    said = f"Wrote {result.details['output']}, with {holds}.\nSHA-256 {result.details['sha256']}"
    render.show(result.to_dict(), call.as_json, lambda _: output.line(said))


@command("runs:PredictSettings")
def predict(call: Call) -> None:
    """Commit predictions from a file, as a run."""
    with call.open() as ledger:
        result = ledger.predict(**call.arguments())
    _ran(result, call)


@command("runs:RegisterSettings")
def register(call: Call) -> None:
    """Fix which run, rival and cases the study is about."""
    with call.open() as ledger:
        result = ledger.register(**call.arguments())
    output.result(result, call.as_json, f"Primary analysis of {call.options['run']}")


@command("runs:CloseSettings")
def close(call: Call) -> None:
    """Close a run, recording unanswered cases as failed."""
    with call.open() as ledger:
        result = ledger.close(**call.arguments())
    headline = f"Run {result.details['run']}"
    if call.options.get("abandon"):
        headline += " (abandoned)"
    output.result(result, call.as_json, headline)
