"""Reading a study file. Each table holds the options of one command, and becomes that command's settings."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Generic, TypeVar

from ledger.evidence.sources.choose import kind_served_by, separate
from ledger.files.decode import read_small_text
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import listed
from ledger.results import Notes
from ledger.secrets import detection
from ledger.settings.evidence import FetchSettings, as_search
from ledger.settings.model import Settings, as_tuple
from ledger.settings.runs import PredictSettings, RegisterSettings, RunSettings
from ledger.settings.study import DeclareSettings, InitSettings, SealSettings
from ledger.study.apply import entries, matrix

MAX_SIZE = 1 << 20  # bytes
_TABLES = ("plan", "cases", "outcomes", "evidence", "runs", "primary")
_NO_KEYS = ("name", "dry_run")  # a table has its name in its heading, and a dry run is of the whole file
_FILES = ("cases", "outcomes", "predictions")  # these arguments are the key `file`
_COMMAND_OR_FLAG = re.compile(r"`[^`]*`|(?<![\w-])--(?P<key>[a-z][a-z-]*)")
_ADVICE_TO_TAG = re.compile(r"Declare cases with --tag (?P<column>.+)\.$")

S = TypeVar("S", bound=Settings, covariant=True)


def keys_of(model: type[Settings]) -> dict[str, str]:
    """Return the keys that a table of this command takes, each with the option that it stands for."""
    names = [each.name for each in model.parameters() if each.name not in _NO_KEYS]
    return {"file" if name in _FILES else name.replace("_", "-"): name for name in names}


@dataclass(frozen=True)
class Place:
    """A table of the file, as messages name it."""

    file: str
    heading: str
    keys: Collection[str] = ()

    def reworded(self, message: str) -> str:
        """A command's message names its options as flags. Name them as this table does."""

        def as_key(match: re.Match[str]) -> str:
            return f"`{match['key']}`" if match["key"] in self.keys else match[0]

        message = message.replace("with --name", "by renaming its table, and name that in the runs' `evidence`")
        message = _ADVICE_TO_TAG.sub(r'Add tag = ["\g<column>"] to [[cases]].', message)
        return _COMMAND_OR_FLAG.sub(as_key, message)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Have any error from inside the block name this table."""
        try:
            yield
        except LedgerError as error:
            error.message = self.reworded(error.message)
            raise error.at(f"{self.file}, {self.heading}") from None


@dataclass(frozen=True)
class Table(Generic[S]):
    """One use of a command. A table with a matrix or several splits gives several."""

    place: Place
    settings: S
    factors: Mapping[str, str] = field(default_factory=dict)


RunTable = Table[RunSettings | PredictSettings]


@dataclass(frozen=True, kw_only=True)
class StudyFile:
    name: str
    text: str
    plan: Table[InitSettings]
    cases: list[Table[DeclareSettings]]
    outcomes: list[Table[SealSettings]]
    evidence: list[Table[FetchSettings]]
    runs: list[RunTable]
    primary: Table[RegisterSettings] | None
    notes: Notes

    @property
    def run_names(self) -> list[str]:
        return list(dict.fromkeys(table.settings.name for table in self.runs))


def read_study(path: Path) -> StudyFile:
    name = path.name
    text = read_small_text(
        path,
        MAX_SIZE,
        if_unreadable="Name your study file, or copy the one that `ledger demo` leaves.",
        if_too_large="Check that it is a study file.",
    )
    try:
        tables = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}. Check its quotes and brackets.") from None
    _require_no_secret(name, text, tables)
    with Place(name, "at the top").blamed():
        _require_known(tables, _TABLES, "table")
        if not tables:
            raise InputError('there is no study yet. Begin with [[cases]] and then file = "cases.csv".')

    notes = Notes()
    evidence = []
    for set_name, table in _named(name, tables, "evidence", "default"):
        place = _place(name, f"[evidence.{_quoted(set_name)}]", FetchSettings)
        for each in _for_each_split(place, FetchSettings, table, name=set_name):
            evidence += _for_each_source(each)
    runs, short_form = _runs(name, tables, notes)
    return StudyFile(
        name=name,
        text=text,
        plan=_table(_place(name, "[plan]", InitSettings), InitSettings, tables.get("plan", {})),
        cases=_listed(name, tables, "cases", DeclareSettings),
        outcomes=_listed(name, tables, "outcomes", SealSettings),
        evidence=evidence,
        runs=runs,
        primary=_primary(name, tables, short_form),
        notes=notes,
    )


def _require_no_secret(name: str, text: str, tables: dict[str, Any]) -> None:
    known = detection.within_reach()
    if what := detection.secret_in_text(text, known) or detection.secret_in_settings(tables, known):
        raise InputError(
            f"{name} holds {what}. The file is stored in the ledger, so that would be public for good. "
            "Take it out, and keep it in the environment."
        )


def _require_known(table: Mapping[str, Any], known: Collection[str], noun: str) -> None:
    for key in table:
        if key in known:
            continue
        if close := get_close_matches(key.lower().lstrip("-"), known, n=1):
            advice = f'Did you mean "{close[0]}"?'
        elif noun == "key" and isinstance(table[key], dict):
            advice = 'If it is part of a name with a dot, put the whole name in quotes, as in [runs."gpt-4.1"].'
        else:
            advice = f"Choose from {listed(known, len(known))}."
        raise InputError(f'there is no {noun} "{key}". {advice}')


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'


def _place(file: str, heading: str, model: type[Settings]) -> Place:
    return Place(file, heading, keys_of(model))


def _table(place: Place, model: type[S], table: object, **given: Any) -> Table[S]:
    """`given` are the options that no key of the table holds."""
    keys = keys_of(model)
    with place.blamed():
        if not isinstance(table, dict):
            raise InputError("this must be one table of keys, under a heading with single brackets.")
        _require_known(table, keys, "key")
        if "file" in keys and "file" not in table:
            raise InputError('`file` is missing. Add it, as in file = "data.csv".')
        if not isinstance(table.get("file", ""), str):
            raise InputError("`file` must be one string, in quotes.")
        options = {keys[key]: value for key, value in table.items()}
        return Table(place, model(**model.arguments_from(options | given)))


def _listed(file: str, tables: Mapping[str, Any], kind: str, model: type[S]) -> list[Table[S]]:
    found = tables.get(kind, [])
    found = found if isinstance(found, list) else [found]
    headings = [
        f"[[{kind}]] number {number}" if len(found) > 1 else f"[[{kind}]]" for number in range(1, len(found) + 1)
    ]
    return [_table(_place(file, heading, model), model, table) for heading, table in zip(headings, found, strict=True)]


def _named(file: str, tables: Mapping[str, Any], kind: str, example: str) -> list[tuple[str, dict[str, Any]]]:
    found = tables.get(kind, {})
    if not isinstance(found, dict) or not all(name and isinstance(table, dict) for name, table in found.items()):
        raise InputError(f"{file}: each table of {kind} needs a name in its heading, as in [{kind}.{example}].")
    return list(found.items())


def _for_each_split(place: Place, model: type[S], table: Mapping[str, Any], **given: Any) -> list[Table[S]]:
    if "split" not in table:
        return [_table(place, model, table, **given)]
    splits = as_tuple(table["split"])
    if not splits or not all(isinstance(split, str) and split for split in splits):
        with place.blamed():
            raise InputError('`split` must be a name or a list of names, as in ["dev", "test"].')
    return [_table(place, model, {**table, "split": split}, **given) for split in dict.fromkeys(splits)]


def _for_each_source(table: Table[FetchSettings]) -> list[Table[FetchSettings]]:
    with table.place.blamed():
        sources = separate(as_search(table.settings.source)).values()
        if len({kind_served_by(search) for search in sources}) < len(sources):
            raise InputError(
                "a set has one source of each kind: search, series and wikipedia. Give the others a table."
            )
    return [Table(table.place, replace(table.settings, source=search)) for search in sources]


def _runs(file: str, tables: Mapping[str, Any], notes: Notes) -> tuple[list[RunTable], list[Table[RegisterSettings]]]:
    """Return the runs, and an analysis for each that has `primary = true`."""
    runs: list[RunTable] = []
    primaries = []
    names: set[str] = set()
    for template, table in _named(file, tables, "runs", "mine"):
        model = PredictSettings if "file" in table else RunSettings
        heading = f"[runs.{_quoted(template)}]"
        with _place(file, heading, model).blamed():
            if "file" in table and "agent" in table:
                raise InputError("a run has either an `agent` or a `file` of predictions. Drop one.")
            _require_known(table, [*keys_of(model), "matrix", "file"], "key")
            if "file" not in table and "agent" not in table:
                raise InputError('`agent` is missing. Add it, as in agent = "agent.py:forecast", or give a `file`.')
            if (folder := entries.folder_of(template, table)) is not None:
                combinations = list(entries.expand(template, table, folder, notes))
            else:
                combinations = list(matrix.expand(template, table))
            if taken := names.intersection(each.name for each in combinations):
                raise InputError(
                    f'another table has a run "{min(taken)}" too. Rename one, or an entry\'s file of that name.'
                )
            if len({each.name for each in combinations}) < len(combinations):
                raise InputError("two of its runs get the same name. Put a sign between the factors in the name.")
        for name, options, factors in combinations:
            names.add(name)
            place = _place(file, heading if name == template else f'{heading}, run "{name}"', model)
            if options.get("primary") is True:
                primaries.append(Table(place, RegisterSettings(name)))
                del options["primary"]
            for each in _for_each_split(place, model, options, name=name):
                assert isinstance(each.settings, RunSettings | PredictSettings)
                runs.append(Table(place, each.settings, factors))
    return runs, primaries


def _primary(
    file: str, tables: Mapping[str, Any], short_forms: list[Table[RegisterSettings]]
) -> Table[RegisterSettings] | None:
    found = list(short_forms)
    if "primary" in tables:
        found.append(_table(_place(file, "[primary]", RegisterSettings), RegisterSettings, tables["primary"]))
    if len({table.settings.run for table in found}) > 1:
        raise InputError(
            f"{file} names several primary runs, in {listed(each.place.heading for each in found)}. Keep one."
        )
    return found[-1] if found else None
