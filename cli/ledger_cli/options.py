"""Options that several commands share, and their way into the library's arguments."""

import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from ledger_cli.output import ProgressBar, relay_announcements

if TYPE_CHECKING:
    from ledger import Ledger, Reading, Search

F = TypeVar("F", bound=Callable[..., Any])
Options = dict[str, Any]


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, help=help)


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = []
    for text in values:
        name, sign, value = text.partition("=")
        if not sign:
            raise click.BadParameter(f"write it as {option.metavar}.")
        pairs.append((name.strip(), value))
    if option.name in ("map", "set") and len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a field is given twice.")
    return pairs


def pairs(*names: str, metavar: str, help: str) -> Callable[[F], F]:
    return click.option(*names, multiple=True, metavar=metavar, callback=_pairs, help=help)


def _json(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON ({error}).") from None


def whole_numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give a whole number, or several as in 28,14,7.") from None


class StrictGroup(click.Group):
    """Click would let a second value of an option silently replace the first."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            lenient = click.Context(command, ctx, name, resilient_parsing=True)  # the real parse reports all else
            _, _, given = command.make_parser(lenient).parse_args(list(rest))
            for option in given:
                takes_one = isinstance(option, click.Option) and not option.multiple and not option.is_flag
                if takes_one and given.count(option) > 1:
                    raise click.UsageError(f"{option.opts[-1]} is given twice, and takes one value.", lenient)
        return name, command, rest


def refuse(name: str, why: str) -> None:
    """An option that would have no effect, if it is on the command line."""
    if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
        raise click.UsageError(f"--{name} has no effect, since {why}. Drop it.")


def split(help: str) -> Callable[[F], F]:
    return click.option("--split", metavar="NAME", help=help)


force = flag("--force", "Replace the file even if it is no earlier output of this kind.")
common = together(
    click.option(
        "--db",
        envvar="LEDGER_DB",
        default="ledger.db",
        metavar="PATH",
        help="The ledger. Default: $LEDGER_DB, or ledger.db.",
    ),
    click.option("--key", metavar="FILE", help="The key to write with. Default: $LEDGER_KEY, or your own."),
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
)
file = together(
    pairs("--map", metavar="FIELD=COLUMN", help="Take a field from this column or dotted path; FIELD= ignores it."),
    pairs("--set", metavar="FIELD=TEXT", help='Make a field from a constant or a template: "{a} at {b}".'),
    pairs("--where", metavar="COLUMN=VALUE", help="Keep only the rows that match."),
    pairs("--where-not", metavar="COLUMN=VALUE", help="Leave out the rows that match."),
    click.option("--rows", metavar="PATH", help="The list that holds the rows, such as markets or data.markets."),
    flag("--skip-invalid", "Skip, and list, rows that cannot be used."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/2026."),
    click.option("--decimal-mark", type=click.Choice(["point", "comma"]), help="How to read 1,234 and 1.234."),
    click.option("--timezone", metavar="ZONE", help="The zone of times that have none."),
    click.option("--encoding", metavar="NAME", help="The encoding, if it is not detected."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)
_skip_unknown = flag("--skip-unknown", "Skip, and count, rows about other cases.")
outcome_file = together(
    file, _skip_unknown, flag("--score-unresolved", "ForecastBench: take an open market's price as its outcome.")
)
prediction_file = together(
    file,
    _skip_unknown,
    flag("--percent", "Read bare probabilities as percentages."),
    flag("--odds", "Read probabilities as decimal odds, and take out the margin where there are several options."),
    flag("--rescale", "Scale the probabilities of a case's options to sum to 1, whatever their sum."),
    click.option(
        "--aggregate",
        type=click.Choice(["median", "mean", "last"]),
        help="Combine a case's forecasts, or take the last that was made by its cutoff.",
    ),
)
skip_sealed = flag("--skip-sealed", "Leave cases that are already sealed alone.")
split_or_rounds = split("A name, or a pattern such as 'week-*'. Default: the only held-out split.")
scorers = click.option(
    "--scorer", "scorers", multiple=True, metavar="FILE.py:FUNCTION", help="Run this pinned metric or reward function."
)
max_memory = click.option("--max-memory", type=float, metavar="GIB", help="For each case in the sandbox. Default: 2.")
run_options = together(
    split_or_rounds,
    click.option("--evidence", metavar="SET", help="The evidence set that the agent is shown, or none."),
    click.option("--config", metavar="JSON", callback=_json, help="Settings to pin. An agent receives them."),
    flag("--unblinded", "Record an exploratory run, after outcomes are known."),
    flag("--primary", "Name this the one run that the study is about."),
    click.option("--trained-by", metavar="RUN", help="The training run that produced this policy."),
    click.option("--knowledge-cutoff", metavar="DATE", help="The end of the model's training data."),
)
search = together(
    click.option("--k", type=int, help="Documents for each search. Default: 5."),
    click.option("--recency", metavar="7d", help="Only documents indexed this long before the cutoff's end."),
    flag("--live", "Also search for a cutoff day that has not ended."),
    click.option("--max-requests", type=int, metavar="N", help="A hard budget of search requests, retries included."),
    click.option("--rate", type=float, metavar="N", help="At most N requests a second to a server."),
    click.option("--retries", type=int, metavar="N", help="Further attempts after a passing failure. Default: 3."),
    click.option("--timeout", type=float, metavar="SECONDS", help="Default: 60 for a search, 600 for an agent."),
    click.option(
        "--concurrency", type=int, metavar="N", help="Default: 8 for a model, 4 for the gateway or ariselabs, else 1."
    ),
    click.option("--limit", type=int, metavar="N", help="Do N cases, and leave the rest to resume."),
    file,
)


def given(options: Options) -> Options:
    return {name: value for name, value in options.items() if value is not None}


def take(options: Options, model: Any) -> Options:
    """Remove and return the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in fields(model) if field.name in options}


def reading(options: Options) -> "Reading":
    from ledger import Reading

    found = take(options, Reading)
    return Reading(map=dict(found.pop("map")), set=dict(found.pop("set")), **found)


def searching(options: Options) -> "Search":
    from ledger import Search

    read = reading(options)
    found = take(options, Search)
    return Search(found.pop("source"), reading=read, **given(found))


@contextmanager
def working(*, collects_garbage: bool = False) -> Iterator[ProgressBar]:
    """Set this process up for a call on the library, which itself changes nothing that is global.

    Users' code, and what it starts, may print. That goes to stderr, so that stdout stays data.
    """
    # The cycle collector would walk a large state again and again. Only agents and sources leave it any garbage.
    gc.set_threshold(20_000 if collects_garbage else 0, 1000, 1000)
    relay_announcements()
    bar = ProgressBar()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield bar
    finally:
        bar.close()
        os.dup2(stdout, 1)
        os.close(stdout)


def ledger_path(options: Options) -> str:
    """Some commands take it as an argument."""
    db: str = options.pop("db")
    path: str | None = options.pop("path", None)
    if path and os.path.abspath(path) != os.path.abspath(db):
        refuse("db", f"the ledger is {path}")
    return path or db


@contextmanager
def opened(options: Options, *, collects_garbage: bool = False) -> Iterator["Ledger"]:
    """The ledger that the options name. They are left with the arguments for the call."""
    with working(collects_garbage=collects_garbage) as bar:
        from ledger import Ledger  # here, where the collector does not slow its loading

        yield Ledger.open(ledger_path(options), key=options.pop("key"), progress=bar)
