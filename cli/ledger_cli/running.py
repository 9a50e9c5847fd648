"""Commands for evidence and runs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ledger.kernel.text import dollars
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


def _taken_by_the_agent(options: opt.Options) -> tuple[str, ...]:
    if options["agent"].startswith("openai:"):
        return "timeout", "retries", "rate", "base_url"
    if options["gateway"] or options["sandbox"]:
        return "timeout", "retries", "rate"
    return ("timeout",)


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
@click.option(
    "--include", multiple=True, metavar="PATH", help="Pin this file or folder with the agent. The sandbox stores it."
)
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
    from ledger.evidence.options import options_unused_by

    # These options serve a model and a source alike. Each goes to whichever has a use for it.
    shared = opt.given({name: options.pop(name) for name in ("base_url", "retries", "rate", "timeout")})
    of_searches = {name: options[name] for name in ("k", "recency", "max_requests")}
    of_searches |= {"live": options["live"] or None, "source_url": source_url}
    for_searches = [f"--{name.replace('_', '-')}" for name in opt.given(of_searches)]
    search = opt.searching(options)
    if not search.source:
        if flags := for_searches + search.reading.flags():
            raise click.UsageError(f"{flags[0]} is for the agent's own searches. Pass --source too.")
        for_the_agent = shared
    else:
        for_the_agent = {name: value for name, value in shared.items() if name in _taken_by_the_agent(options)}
        unused = {"base_url", *options_unused_by(search.source)}  # a model's address is never the source's
        for_the_source = {name: value for name, value in shared.items() if name not in unused & for_the_agent.keys()}
        if source_url:
            if "base_url" in options_unused_by(search.source):
                raise click.UsageError("--source-url has no effect on this source. Drop it.")
            if "base_url" in for_the_source:
                raise click.UsageError("--source-url and --base-url both name the source's server. Drop one.")
            for_the_source["base_url"] = source_url
        search = replace(search, **for_the_source)
        options["source"] = replace(search, timeout=min(search.timeout, 60))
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
