"""Commands that score a ledger and look into it."""

import json
import os
import sys
from hashlib import sha256
from typing import Any

import click

from ledger.kernel.text import visible
from ledger_cli import boards, cases, documents, output, render
from ledger_cli import options as opt

_averaging = click.option("--average-over", metavar="TAG|none", help="Instead of the plan's averaging.")
_pooling = click.option(
    "--split",
    multiple=True,
    metavar="NAME",
    help="Only this split, or those that match, as in 'week-*'. Several are pooled.",
)


@click.command()
@opt.scorers
@opt.common
def score(as_json: bool, **options: Any) -> None:
    """Record the plan's score for each closed run."""
    with opt.opened(options) as ledger:
        result = ledger.score(**options)
    render.show(result.to_dict(), as_json, render.scores)


@click.command()
@click.argument("path", required=False)
@click.option("--at", type=int, metavar="SEQ", help="As of this event.")
@click.option(
    "--metric",
    multiple=True,
    metavar="M",
    help="brier, log, accuracy, auc, ece or decomposition; for numeric cases, scaled-wis, wis, coverage or ece. "
    "Default: the plan's.",
)
@_averaging
@click.option("--by", metavar="TAG", help="One row for each value of this tag, or each horizon, cutoff or group.")
@_pooling
@opt.flag("--per-case", "Also give each case's score.")
@opt.scorers
@opt.common
def replay(as_json: bool, **options: Any) -> None:
    """Recompute scores from the verified events."""
    with opt.opened(options) as ledger:
        found = ledger.replay(**options)
    render.show(found, as_json, render.scores)


@click.command()
@click.argument("runs", nargs=-1)
@_pooling
@opt.flag("--shared", "Pool only the splits on which all the runs have a score, and name the rest.")
@click.option(
    "--kind",
    type=click.Choice(["binary", "categorical", "custom", "numeric"]),
    help="Where the cases are of several kinds.",
)
@click.option("--metric", type=click.Choice(["brier", "log", "scaled-wis", "wis"]), help="Default: the plan's.")
@_averaging
@click.option("--baseline", metavar="RUN", help="For skill. Default: a base-rate run, else uniform answers.")
@opt.flag("--different-evidence", "The difference in saved evidence is the experiment.")
@click.option("--format", type=click.Choice(list(documents.FORMATS)), help="For a paper or a CI summary.")
@opt.scorers
@opt.common
def compare(runs: tuple[str, ...], format: str | None, as_json: bool, **options: Any) -> None:
    """Test two runs against each other, or rank several."""
    if format and as_json:
        raise click.UsageError("pass either --format or --json.")
    with opt.opened(options) as ledger:
        found = ledger.compare(*runs, **options)
    render.show(found, as_json, documents.FORMATS[format] if format else boards.comparison)


@click.command()
@click.argument("what", metavar="WHAT")
@click.option(
    "--format", type=click.Choice(["csv", "jsonl"]), help="Default: csv, or JSON Lines for --json, .jsonl and .json."
)
@click.option("-o", "--output", "file", metavar="FILE", help="Default: stdout.")
@opt.split("Only this split, or those that match a pattern.")
@click.option("--evidence", default="default", metavar="SET", help="The evidence in briefs. Default: default.")
@click.option("--run", metavar="NAME", help="The run whose agent to write.")
@opt.force
@opt.scorers
@opt.common
def export(file: str | None, format: Any, as_json: bool, **options: Any) -> None:
    """Write rows for other programs.

    WHAT is briefs, cases, predictions, scores, events or another audit table; or sqlite, for all the tables;
    or agent, for the stored files of one --run, with -o DIR.
    """
    if file == "-":
        file = None
    if as_json and not format and not file:
        format = "jsonl"
    # `opt.opened` sends stdout to stderr, so the rows need a copy of the real one.
    with open(os.dup(1), "w", encoding="utf-8", newline="") as stdout, opt.opened(options) as ledger:
        ledger.export(output=file or stdout, format=format, **options)
    if file:
        render.show({"output": file}, as_json, lambda _: output.say(f"Wrote {file}"))


@click.command()
@click.argument("query")
@opt.scorers
@opt.common
def sql(as_json: bool, **options: Any) -> None:
    """Query the tables that a verified replay fills.

    They are cases, evidence, runs, predictions, outcomes, scores, case_timeline and accounting.
    """
    with opt.opened(options) as ledger:
        rows = ledger.sql(**options)
    if as_json:
        output.emit(rows)
    elif rows:
        output.records(rows)
    else:
        output.say("No rows.")


@click.command()
@opt.common
def status(as_json: bool, **options: Any) -> None:
    """Say where the study stands, and what to do next."""
    with opt.opened(options) as ledger:
        found = ledger.status()
    render.show(found, as_json, render.status)


@click.command()
@click.option("--case", metavar="CASE", help="Only this case's events.")
@click.option("--run", metavar="NAME", help="Only this run's events.")
@click.option("--type", metavar="TYPE", help="Only events of this type.")
@click.option("--start", type=int, default=0, metavar="SEQ", help="From this event; -20 gives the last twenty.")
@opt.common
def log(as_json: bool, **options: Any) -> None:
    """List the events; with --json, the entries as stored."""
    from ledger.kernel.jsontext import escape_controls

    with opt.opened(options) as ledger:
        entries = ledger.log(texts=not as_json, **options)
    is_empty = True
    for entry in entries:
        is_empty = False
        if as_json:  # white space is the only place for a bare line end in valid JSON
            print(escape_controls(entry.encode()).decode().replace("\n", " ").replace("\r", " "))
        else:
            render.log_line(json.loads(entry))
    if is_empty:
        output.say("No event matches.")


@click.command()
@click.argument("case")
@click.option("--run", metavar="NAME", help="Print that run's attempts, conversations and searches for the case.")
@opt.common
def show(as_json: bool, **options: Any) -> None:
    """Print one case and its history."""
    with opt.opened(options) as ledger:
        found = ledger.show(**options)
    render.show(found, as_json, cases.case)


@click.command()
@click.argument("name", metavar="HASH")
@opt.flag("--unpack", "Print a long transcript with every request and reply whole.")
@opt.common
def blob(as_json: bool, **options: Any) -> None:
    """Print a transcript, saved reply or receipt.

    HASH is its hash, or any beginning of it that no other blob has.
    """
    with opt.opened(options) as ledger:
        body = ledger.blob(**options)
        stored = ledger.blob(options["name"]) if options["unpack"] else body
    if as_json:
        output.emit({"hash": sha256(stored).hexdigest(), "text": body.decode(errors="replace")})
    elif sys.stdout.isatty():
        print(visible(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
