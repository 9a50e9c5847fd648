"""Commands that score a ledger and look into it."""

import json
import os
import sys
from hashlib import sha256

import click

from ledger.kernel.text import visible
from ledger_cli import boards, cases, documents, output, render
from ledger_cli.commands import Call, command, ledger_argument


@command("study:ScoreSettings")
def score(call: Call) -> None:
    """Record the plan's score for each closed run."""
    with call.open() as ledger:
        result = ledger.score(**call.arguments())
    render.show(result.to_dict(), call.as_json, render.scores)


@command("views:ReplaySettings")
@ledger_argument
def replay(call: Call) -> None:
    """Recompute scores from the verified events."""
    with call.open() as ledger:
        found = ledger.replay(**call.arguments())
    render.show(found, call.as_json, render.scores)


@command("views:CompareSettings")
@click.option("--format", type=click.Choice(list(documents.FORMATS)), help="For a paper or a CI summary.")
def compare(call: Call, format: str | None) -> None:
    """Test two runs against each other, or rank several.

    RUNS are names, or patterns such as 'small-*'.
    """
    if format and call.as_json:
        raise click.UsageError("pass either --format or --json.")
    arguments = call.arguments()
    with call.open() as ledger:
        found = ledger.compare(*arguments.pop("runs", ()), **arguments)
    render.show(found, call.as_json, documents.FORMATS[format] if format else boards.comparison)


@command("views:ExportSettings")
@click.option("-o", "--output", "file", metavar="FILE", help="Default: stdout.")
def export(call: Call, file: str | None) -> None:
    """Write rows for other programs.

    WHAT is briefs, cases, predictions, scores, events or another audit table; or sqlite, for all the tables;
    or agent, for the stored files of one --run, with -o DIR.
    """
    if file == "-":
        file = None
    if call.as_json and not file:
        call.options.setdefault("format", "jsonl")
    # `call.open` sends stdout to stderr, so the rows need a copy of the real one.
    with open(os.dup(1), "w", encoding="utf-8", newline="") as stdout, call.open() as ledger:
        ledger.export(output=file or stdout, **call.arguments())
    if file:
        render.show({"output": file}, call.as_json, lambda _: output.say(f"Wrote {file}"))


@command("views:SqlSettings")
def sql(call: Call) -> None:
    """Query the tables that a verified replay fills.

    They are cases, evidence, runs, predictions, outcomes, scores, case_timeline, accounting and rewards.
    """
    with call.open() as ledger:
        rows = ledger.sql(**call.arguments())
    if call.as_json:
        output.emit(rows)
    elif rows:
        output.records(rows)
    else:
        output.say("No rows.")


@command()
def status(call: Call) -> None:
    """Say where the study stands, and what to do next."""
    with call.open() as ledger:
        found = ledger.status()
    render.show(found, call.as_json, render.status)


@command("views:LogSettings")
def log(call: Call) -> None:
    """List the events; with --json, the entries as stored."""
    from ledger.kernel.jsontext import escape_controls

    with call.open() as ledger:
        entries = ledger.log(texts=not call.as_json, **call.arguments())
    is_empty = True
    for entry in entries:
        is_empty = False
        if call.as_json:  # white space is the only place for a bare line end in valid JSON
            print(escape_controls(entry.encode()).decode().replace("\n", " ").replace("\r", " "))
        else:
            render.log_line(json.loads(entry))
    if is_empty:
        output.say("No event matches.")


@command("views:ShowSettings")
def show(call: Call) -> None:
    """Print one case and its history."""
    with call.open() as ledger:
        found = ledger.show(**call.arguments())
    render.show(found, call.as_json, cases.case)


@command("views:BlobSettings")
def blob(call: Call) -> None:
    """Print a transcript, saved reply or receipt.

    HASH is its hash, or any beginning of it that no other blob has.
    """
    with call.open() as ledger:
        body = ledger.blob(**call.arguments())
        stored = ledger.blob(call.options["name"]) if call.options.get("unpack") else body
    if call.as_json:
        output.emit({"hash": sha256(stored).hexdigest(), "text": body.decode(errors="replace")})
    elif sys.stdout.isatty():
        print(visible(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
