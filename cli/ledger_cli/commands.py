"""How a command is made: its options come from its settings model, and it makes one call on the library."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import MISSING, dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import click
from click.core import ParameterSource

from ledger_cli.output import ProgressBar, relay_announcements

if TYPE_CHECKING:
    from ledger import Ledger
    from ledger.settings.model import Parameter, Settings


@dataclass
class Call:
    """One use of a command."""

    model: "type[Settings] | None"
    options: dict[str, Any]  # those of the model that were given
    path: str  # of the ledger
    key: str | None
    as_json: bool

    @property
    def named_path(self) -> str | None:
        """The ledger's path, unless it is only the default."""
        is_default = click.get_current_context().get_parameter_source("db") is ParameterSource.DEFAULT
        return None if is_default else self.path

    def arguments(self) -> dict[str, Any]:
        """Return the arguments for the command's method."""
        assert self.model is not None
        return self.model.arguments_from(self.options)

    @contextmanager
    def open(self, *, collects_garbage: bool = False) -> Iterator["Ledger"]:
        from ledger import Ledger

        with working(collects_garbage=collects_garbage) as bar:
            yield Ledger.open(self.path, key=self.key, progress=bar)


class Command(click.Command):
    """Its function takes a `Call`, and any options that the command declares for itself, such as how to print.

    `settings` names a model in `ledger.settings`, as MODULE:CLASS. That is loaded only when the command is used or its
    help is shown, so that no command waits for the others.
    """

    def __init__(self, *args: Any, settings: str | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings = settings
        self._own_params = vars(self).pop("params")

    @cached_property
    def model(self) -> "type[Settings] | None":
        return None if self._settings is None else resolve_name(f"ledger.settings.{self._settings}")

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        from_the_model = [] if self.model is None else [_to_click(each) for each in self.model.parameters()]
        return [*from_the_model, *self._own_params, *_OF_EVERY_COMMAND]

    def grouped_options(self) -> dict[str, list[click.Option]]:
        """Return the options under the headings of the help, without those that every command has."""
        from ledger.settings.model import Group, Option

        fields = [] if self.model is None else self.model.parameters()
        group_of = {field.name: field.form.group for field in fields if isinstance(field.form, Option)}
        groups: dict[str, list[click.Option]] = {group: [] for group in Group}
        for option in self.params:
            if isinstance(option, click.Option) and option not in _OF_EVERY_COMMAND:
                groups[group_of.get(str(option.name), Group.COMMON)].append(option)
        for options in groups.values():
            options.sort(key=lambda option: not option.required)
        return {heading: options for heading, options in groups.items() if options}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = self.grouped_options() | {"Every command": [*_OF_EVERY_COMMAND, self.get_help_option(ctx)]}
        for heading, options in groups.items():
            records = [option.get_help_record(ctx) for option in options if option is not None]
            with formatter.section(heading):
                formatter.write_dl([record for record in records if record is not None])

    def invoke(self, ctx: click.Context) -> Any:
        values = dict(ctx.params)
        db = values.pop("db")
        path = values.pop("path", None)  # some commands take the ledger as an argument
        if path == "":
            raise click.UsageError("the ledger's path is empty. Give one, or leave it out.")
        if path and os.path.abspath(path) != os.path.abspath(db):
            refuse("db", f"the ledger is {path}")
        key = values.pop("key")
        as_json = values.pop("as_json")
        own = {each.name: values.pop(each.name) for each in self._own_params if each.name != "path"}
        given = {name: value for name, value in values.items() if _is_given(name)}  # the model has the defaults
        assert self.callback is not None
        return self.callback(Call(self.model, given, path or db, key, as_json), **own)


def command(settings: str | None = None, *, name: str | None = None) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, settings=settings)


ledger_argument = click.argument("path", required=False)
_OF_EVERY_COMMAND = [
    click.Option(
        ["--db"],
        envvar="LEDGER_DB",
        default="ledger.db",
        metavar="PATH",
        help="The ledger. Default: $LEDGER_DB, or ledger.db.",
    ),
    click.Option(["--key"], metavar="FILE", help="The key to write with. Default: $LEDGER_KEY, or your own."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
]


def _to_click(field: "Parameter") -> click.Parameter:
    from ledger.settings.model import Argument, flag

    form = field.form
    is_required = field.default is MISSING
    value_type = _main_type(field.type)
    is_a_list = get_origin(value_type) in (Sequence, Mapping)
    if isinstance(form, Argument):
        return click.Argument([field.name], metavar=form.metavar, required=is_required, nargs=-1 if is_a_list else 1)

    names = [*(form.flags or [flag(field.name)]), field.name]
    if value_type is bool:
        return click.Option(names, is_flag=True, help=form.help)
    has_a_default = isinstance(field.default, str | int | float)
    return click.Option(
        names,
        type=_click_type(value_type),
        metavar=form.metavar,
        required=is_required,
        multiple=is_a_list and form.repeats,
        callback=None if form.parse is None else partial(_parse, form.parse),
        help=f"{form.help} Default: {field.default}." if has_a_default else form.help,
    )


def _main_type(annotation: Any) -> Any:
    """Strip the constraints. Of several types, the first is the one that the command line gives."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _click_type(value_type: Any) -> Any:
    if get_origin(value_type) is Literal:
        return click.Choice(get_args(value_type))
    return value_type if value_type in (int, float) else str


def _parse(parse: Callable[[Any], Any], context: click.Context, option: click.Parameter, words: Any) -> Any:
    try:
        return None if words is None else parse(words)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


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
    """Refuse an option that would have no effect, if it is on the command line."""
    if _is_given(name):
        raise click.UsageError(f"--{name} has no effect, since {why}. Drop it.")


@contextmanager
def working(*, collects_garbage: bool = False) -> Iterator[ProgressBar]:
    """Set this process up for a call on the library, which itself changes nothing that is global.

    Users' code, and what it starts, may print. That goes to stderr, so that stdout stays data.
    """
    if collects_garbage:  # `main` has turned the collector off. Only agents and sources leave it any garbage
        gc.set_threshold(20_000, 1000, 1000)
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
