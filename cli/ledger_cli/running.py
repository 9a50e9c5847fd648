"""Commands for evidence and runs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ledger.text import dollars
from ledger_cli import options as opt
from ledger_cli import output, render

if TYPE_CHECKING:
    from ledger import Result

_SOURCES = "ariselabs, corpus:PATH, saved:DIR or MODULE:OBJECT."


@click.command()
@click.option("--source", required=True, metavar="SOURCE", help=_SOURCES)
@click.option("--name", default="default", metavar="SET", help="The evidence set to fill. Default: default.")
@opt.split("A name, or a pattern such as 'week-*'. Default: every split.")
@click.option("--base-url", metavar="URL", help="Another scheme and host for ariselabs.")
@opt.flag("--dry-run", "Count the requests, and send none.")
@click.option("--price", type=float, metavar="X", help="The price of one request, to give the cost.")
@opt.search
@opt.common
def fetch(as_json: bool, **options: Any) -> None:
    """Search for each case's evidence as of its cutoff."""
    with opt.opened(options, collects_garbage=True) as ledger:
        result = ledger.fetch(opt.searching(options), **options)
    headline = f"Evidence set {result.details['set']}"
    if result.details["cost"] is not None:
        headline += f", cost {result.details['cost']:g}"
    output.result(result, as_json, headline)


@click.command()
@click.argument("case")
@click.option("--evidence", default="default", metavar="SET", help="Default: default.")
@opt.common
def brief(as_json: bool, **options: Any) -> None:
    """Print all that an agent is shown for a case."""
    with opt.opened(options) as ledger:
        found = ledger.brief(**options)
    render.show(found.to_dict(), as_json, render.brief)


def _ran(result: "Result", as_json: bool) -> None:
    about = result.details
    state = "closed" if about["closed"] else "open"
    headline = f"Run {about['run']} on {about['split']} ({about['mode']}, {state})"
    if about.get("dry_run"):
        headline = f"Dry run of {about['run']} on {about['split']} ({about['mode']})"
    if about.get("cost") is not None:
        headline += f", cost {dollars(about['cost'])}"
    output.result(result, as_json, headline)
    if about.get("messages") and not as_json:
        output.line(f'\nThe messages for "{about["case"]}":')
        for message in about["messages"]:
            output.line(f"\n[{message['role']}]\n{message['content']}")


@click.command()
@click.argument("name")
@click.option(
    "--agent",
    required=True,
    metavar="SPEC",
    help="FILE.py:FUNCTION, MODULE:FUNCTION, cmd:COMMAND, openai:MODEL, "
    "uniform, base-rate, column:NAME or mean:RUN,RUN.",
)
@opt.run_options
@click.option("--base-url", metavar="URL", help="The model's server; for other agents, the source's.")
@click.option("--prompt", metavar="FILE", help="The model's instructions or template.")
@click.option("--samples", type=int, metavar="N", help="Ask the model N times, and commit the mean.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop once this command has spent that much.")
@opt.flag("--dry-run", "Count the requests and show the first case's messages. Write and send nothing.")
@click.option(
    "--pass-env", multiple=True, metavar="NAME", help="Let a cmd: or --gateway agent have this withheld variable."
)
@opt.flag("--gateway", "Run each case in its own process, and record its SDK's model calls.")
@click.option("--max-calls", type=int, metavar="N", help="Model calls for each case, through the gateway.")
@opt.flag("--sandbox", "As --gateway, with no other network or file. The agent is stored, to be reproduced.")
@click.option("--include", multiple=True, metavar="PATH", help="Store this file or folder with a sandboxed agent.")
@click.option(
    "--mount", multiple=True, metavar="PATH", help="Let a sandboxed agent read this folder. It is not stored."
)
@opt.max_memory
@click.option("--cluster", metavar="ADDRESS", help="Run the agent on this Dask scheduler's workers.")
@click.option("--source", metavar="SOURCE", help=f"Let the agent search {_SOURCES}")
@click.option("--source-url", metavar="URL", help="Another scheme and host for ariselabs.")
@click.option("--max-searches", type=int, metavar="N", help="For each case. Default: 3 for a model, else no limit.")
@opt.search
@opt.common
def run(as_json: bool, source_url: str | None, **options: Any) -> None:
    """Ask an agent about each case. Repeat it to resume."""
    only_for_searches = opt.given(
        {name: options[name] for name in ("k", "recency", "max_requests")} | {"source_url": source_url}
    )
    if options["live"]:
        only_for_searches["live"] = True
    if only_for_searches and not options["source"]:
        flag = f"--{min(only_for_searches).replace('_', '-')}"
        raise click.UsageError(f"{flag} is for the agent's own searches. Pass --source too.")

    # These options serve a model and a source alike. They are noted here, since `opt.searching` takes them away.
    for_the_agent = opt.given({name: options[name] for name in ("base_url", "retries", "rate", "timeout")})
    search = opt.searching(options)
    if search.source:
        if options["agent"].startswith("openai:"):
            base_url = source_url  # --base-url is the model's
        else:
            base_url = source_url or search.base_url
            kept = ("timeout", "retries", "rate") if options["gateway"] or options["sandbox"] else ("timeout",)
            for_the_agent = {name: value for name, value in for_the_agent.items() if name in kept}
        options["source"] = replace(search, base_url=base_url, timeout=min(search.timeout, 60))
    with opt.opened(options, collects_garbage=True) as ledger:
        result = ledger.run(**options, **for_the_agent)
    _ran(result, as_json)


@click.command()
@click.argument("name")
@click.argument("predictions", metavar="FILE")
@opt.run_options
@opt.prediction_file
@opt.common
def predict(as_json: bool, **options: Any) -> None:
    """Commit predictions from a file, as a run."""
    with opt.opened(options) as ledger:
        result = ledger.predict(reading=opt.reading(options), **options)
    _ran(result, as_json)


@click.command()
@click.argument("name")
@opt.split("A name or a pattern. Default: every split on which it is open.")
@opt.flag("--abandon", "Also keep it off leaderboards. Audits still count it.")
@opt.common
def close(as_json: bool, **options: Any) -> None:
    """Close a run, recording unanswered cases as failed."""
    with opt.opened(options) as ledger:
        result = ledger.close(**options)
    output.result(result, as_json, f"Run {options['name']}{' (abandoned)' if options['abandon'] else ''}")
