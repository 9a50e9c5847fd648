"""The base of every command's settings, and the types that their fields share.

A model is a frozen pydantic dataclass. Its fields are the parameters of the command's method, in their order:

    limit: Annotated[Count | None, Option("N", "Do N cases, and leave the rest to resume.")] = None

A field that is marked `Argument`, `Option` or `Nested` is also on the command line. Any other is for Python alone.
A rule about several fields goes in `__post_init__`, and raises InputError.
"""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, replace
from datetime import date
from enum import StrEnum
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, SkipValidation, ValidationError, model_validator

from ledger.kernel.errors import InputError
from ledger.scoring import cells


class Group(StrEnum):
    """The headings of a command's help, in their order. Keep the first for the few options that most users need."""

    COMMON = "Common options"
    GATE = "Release gate"
    WAIVERS = "Waivers"
    TRUST = "Trust"
    CASES = "Choosing cases"
    FORECASTS = "Reading forecasts"
    MODELS = "Models"
    SANDBOX = "Sandbox and gateway"
    SOURCES = "Sources"
    LIMITS = "Limits"
    FILES = "Reading files"
    OTHER = "Other options"


@dataclass(frozen=True)
class Argument:
    """A positional argument on the command line."""

    metavar: str


@dataclass(frozen=True)
class Option:
    """An option on the command line. A `bool` is a flag, a `Literal` a choice, and a sequence can be repeated."""

    metavar: str | None
    help: str
    flags: Sequence[str] = ()  # where the field's own name is not the one
    parse: Callable[[Any], Any] | None = None  # from the command line's strings to the value; raises ValueError
    repeats: bool = True  # False for a sequence that the command line takes as one word
    group: Group = Group.COMMON


@dataclass(frozen=True)
class Nested:
    """A field that holds another model. The command line has that model's options in its place."""

    model: type["Settings"]
    only: Collection[str] | None = None
    without: Collection[str] = ()
    group: Group = Group.COMMON  # for that model's common options, which may be rare here

    def parameters(self) -> list["Parameter"]:
        found = []
        for each in self.model.parameters():
            if each.name in self.without or (self.only is not None and each.name not in self.only):
                continue
            if isinstance(each.form, Option) and each.form.group is Group.COMMON:
                each = each._replace(form=replace(each.form, group=self.group))
            found.append(each)
        return found


class Parameter(NamedTuple):
    """A field as the command line has it."""

    name: str
    type: Any
    default: Any  # `dataclasses.MISSING` if it is required
    form: Argument | Option


def flag(name: str) -> str:
    """A field's name as the command line spells it."""
    return f"--{name.replace('_', '-')}"


# For the models that users make themselves. One that is built on first use has no signature for `help()` until then.
PUBLIC = ConfigDict(extra="forbid")


class Settings:
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __pydantic_config__ = ConfigDict(extra="forbid", defer_build=True)  # a command builds only its own validator

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """List the command line's arguments and options, with those of nested models."""
        found = []
        for field in fields(cls):
            form = _form_of(field)
            if isinstance(form, Nested):
                for inner in form.parameters():
                    is_optional = inner.default is MISSING and _has_a_default(field)  # with the model that it is in
                    found.append(inner._replace(default=None) if is_optional else inner)
            elif form is not None:
                found.append(Parameter(field.name, field.type, _default_of(field), form))
        return found

    @classmethod
    def arguments_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Turn the flat options that a user gave into this model's arguments, by building the nested models."""
        arguments = dict(options)
        for field in fields(cls):
            form = _form_of(field)
            if isinstance(form, Nested):
                inner = {each.name: arguments.pop(each.name) for each in form.parameters() if each.name in arguments}
                if inner:
                    arguments[field.name] = form.model(**form.model.arguments_from(inner))
        return arguments

    @classmethod
    def method_signature(cls, returns: Any, variadic: str | None = None) -> inspect.Signature:
        """Return the signature of a method that takes these settings, for `help()` and for a notebook's hints."""
        parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
        for field in _in_call_order(cls):
            if field.name == variadic:
                parameters.append(inspect.Parameter(field.name, inspect.Parameter.VAR_POSITIONAL))
                continue
            kind = inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
            default = inspect.Parameter.empty if field.default is MISSING else field.default
            if field.default_factory is not MISSING:
                default = ...
            parameters.append(inspect.Parameter(field.name, kind, default=default))
        return inspect.Signature(parameters, return_annotation=returns)

    def given(self, *names: str) -> list[str]:
        """Return the flags of the fields that differ from their defaults: of these fields, or else of all."""
        chosen = [field for field in fields(self) if not names or field.name in names]
        return [flag(field.name) for field in chosen if _differs(getattr(self, field.name), _default_of(field))]

    @model_validator(mode="wrap")
    @classmethod
    def _raise_input_errors(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        try:
            return validate(values)
        except ValidationError as error:
            raise InputError(_describe(error, cls)) from None


def _in_call_order(model: type[Settings]) -> list[Field[Any]]:
    """A model's own positional fields come before the keywords that it inherits."""
    return sorted(fields(model), key=lambda field: field.kw_only is True)


def _form_of(field: Field[Any]) -> Argument | Option | Nested | None:
    for mark in getattr(field.type, "__metadata__", ()):
        if isinstance(mark, Argument | Option | Nested):
            return mark
    return None


def _has_a_default(field: Field[Any]) -> bool:
    return field.default is not MISSING or field.default_factory is not MISSING


def _default_of(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _differs(value: object, default: object) -> bool:
    if value in ((), [], {}) and default in ((), {}):
        return False
    return value != default


def _describe(error: ValidationError, model: type[Settings]) -> str:
    """Word pydantic's first complaint for a user."""
    problems = error.errors()
    if any(each["type"] == "unexpected_positional_argument" for each in problems):  # it may be the missing one
        return "there are too many arguments without a name. Pass each option by its name."
    problem = problems[0]
    if not problem["loc"]:  # a nested model was given as something else
        return f"give a {problem['ctx']['class_name']}, not {problem['input']!r:.60}."
    place = problem["loc"][0]
    name = _in_call_order(model)[place].name if isinstance(place, int) else place
    if problem["type"] == "unexpected_keyword_argument":
        return _describe_unknown(name, model)
    name = name.replace("_", "-")
    if problem["type"] == "missing":
        return f"{name} is missing."
    if problem["type"] == "multiple_argument_values":
        return f"{name} is given twice."
    if problem["type"] == "value_error":
        return f"{name} {problem['ctx']['error']}."
    demand = (
        problem["msg"].replace("Input should", "must").replace("String should", "must").replace("Value should", "must")
    )
    demand = demand.replace("greater than or equal to", "at least").replace("less than or equal to", "at most")
    if not demand.startswith("must"):
        return f"{name}: {demand}."
    return f"{name} {demand}, not {problem['input']!r:.60}."


def _describe_unknown(name: str, model: type[Settings]) -> str:
    from difflib import get_close_matches

    for field in fields(model):
        form = _form_of(field)
        if isinstance(form, Nested) and name in [inner.name for inner in fields(form.model)]:
            owner = form.model.__name__
            return f'"{name}" is a setting of {owner}. Pass {field.name}={owner}({name}=...).'
    names = [field.name for field in _in_call_order(model)]
    if close := get_close_matches(name, names, n=1, cutoff=0.7):
        return f'there is no setting "{name}". Did you mean "{close[0]}"?'
    return f'there is no setting "{name}". Choose from {", ".join(names)}.'


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value is taken for a list of one, and not for its letters."""
    if values is None:
        return ()
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(values)
    return (values,)


def _refuse_empty(value: object) -> object:
    """An unset variable in a script must not turn a demand off, or send a request to the default server."""
    if value == "":
        raise ValueError("must have a value, and is empty")
    return value


def _require_a_function_or_its_name(spec: object) -> object:
    if not isinstance(spec, str) and not callable(spec):
        raise ValueError(f"must be a function or its name, not {spec!r:.60}")
    return spec


def iso_day(value: object) -> str:
    """Return a date as YYYY-MM-DD, or raise ValueError."""
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError(f'takes a real date as YYYY-MM-DD, not "{value}"') from None


def parse_pairs(words: Sequence[str]) -> list[tuple[str, str]]:
    pairs = []
    for word in words:
        name, sign, value = word.partition("=")
        if not sign:
            raise ValueError("write it as a name, then =, then a value")
        pairs.append((name.strip(), value))
    return pairs


def _parse_subset(words: Sequence[str]) -> dict[str, list[str]]:
    values_by_tag: dict[str, list[str]] = {}
    if list(words) != ["all"]:
        for tag, value in parse_pairs(words):
            values_by_tag.setdefault(tag, []).append(value)
    return values_by_tag


def _as_subset(given: object) -> dict[str, tuple[str, ...]]:
    """Return each tag's values as a case has them, in one fixed order."""
    if not isinstance(given, Mapping):
        raise ValueError('takes a value for each tag, as in {"family": "market"}')
    subset = {}
    for tag in sorted(given, key=str):
        labels = [cells.label(value) for value in as_tuple(given[tag])]
        if not tag or not labels or None in labels:
            raise ValueError(f'needs a tag and its value, and has "{tag}" with {given[tag]!r:.60}')
        subset[str(tag)] = tuple(sorted({str(label) for label in labels}))
    return subset


T = TypeVar("T")
Many = Annotated[Sequence[T], BeforeValidator(as_tuple)]
Count = Annotated[int, pydantic.Field(ge=0)]
PositiveCount = Annotated[int, pydantic.Field(ge=1)]
Number = Annotated[float, pydantic.Field(strict=True, allow_inf_nan=False)]
Amount = Annotated[Number, pydantic.Field(ge=0)]
Seconds = Annotated[Number, pydantic.Field(ge=0.001)]
Rate = Annotated[Number, pydantic.Field(ge=0.001)]
Gibibytes = Annotated[Number, pydantic.Field(ge=0.01)]
Day = Annotated[SkipValidation[date | str], AfterValidator(iso_day)]  # a string, once it is validated
StrPath = Annotated[str | os.PathLike[str], BeforeValidator(_refuse_empty)]
Address = Annotated[str, BeforeValidator(_refuse_empty)]
CaseId = Annotated[str, BeforeValidator(str)]  # a data frame's ids are often numbers
Input = SkipValidation[str | os.PathLike[str] | Iterable[Mapping[str, Any]]]  # a file, a list of rows or a data frame
# A user's function, or its name as FILE.py:FUNCTION or MODULE:FUNCTION.
Spec = Annotated[str | Callable[..., Any], BeforeValidator(_require_a_function_or_its_name)]
Subset = Annotated[SkipValidation[Mapping[str, Any]], AfterValidator(_as_subset)]


def subset_option(help: str, group: Group = Group.COMMON) -> Option:
    return Option("TAG=VALUE", help, parse=_parse_subset, group=group)


# Options that several commands share.
Scorers = Annotated[
    Many[Spec],
    Option("FILE.py:FUNCTION", "Run this pinned metric or reward function.", flags=["--scorer"], group=Group.OTHER),
]
MaxMemory = Annotated[Gibibytes | None, Option("GIB", "For each case in the sandbox. Default: 2.", group=Group.LIMITS)]
SplitOrRounds = Annotated[
    str | None, Option("NAME", "A name, or a pattern such as 'week-*'. Default: the only held-out split.")
]
Force = Annotated[
    bool, Option(None, "Replace the file even if it is no earlier output of this kind.", group=Group.OTHER)
]
OUTPUT = Option("FILE", "The file to write.", flags=["-o", "--output"])
