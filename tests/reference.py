"""Writes the generated part of each page in docs/reference, from the code. The text above `MARK` is kept."""

import dataclasses
import inspect
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints
from unittest import mock

import click
from typing_extensions import is_typeddict

import ledger
from ledger.checks.registry import all_checks
from ledger.kernel.codes import CODES, ClaimName, Code
from ledger.settings.evidence import FetchSettings
from ledger.settings.files import ANY_FILE
from ledger.settings.model import Group
from ledger.settings.runs import PredictSettings, RegisterSettings, RunSettings
from ledger.settings.study import DeclareSettings, InitSettings, SealSettings
from ledger.study.apply.file import keys_of
from ledger.verdict.attestation import Statement
from ledger.verdict.verifier import VerificationDict
from ledger.views.compare import Comparison
from ledger.views.replay import Recomputed
from ledger.views.tables import TABLES
from ledger_cli.main import cli

FOLDER = Path(__file__).parent.parent / "docs/reference"
FOR_THE_LIBRARY = ("transcript_of(", "require_open(", "end(", "given_fields(")  # methods that no user needs
MARK = "<!-- The rest is made by tests/reference.py -->\n"


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def in_code_font(names):
    return ", ".join(f"`{name}`" for name in names)


def summary(thing):
    """Return the first paragraph of a docstring, on one line."""
    return " ".join(inspect.getdoc(thing).partition("\n\n")[0].split())


# Commands


def commands(group=cli, prefix="ledger"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def option_groups(command):
    """Return each heading of the command's help, with the flags and the meaning of its options."""
    context = click.Context(command)
    groups = command.grouped_options().items()
    return [(heading, tuple(option.get_help_record(context) for option in options)) for heading, options in groups]


def option_table(records):
    return table(["Option", "Meaning"], [[f"`{flags}`", meaning] for flags, meaning in records])


def commands_page():
    uses = Counter(group for _, command in commands() for group in option_groups(command))
    shared = [
        (heading, records)
        for (heading, records), count in uses.items()
        if count > 1 and heading in (Group.FILES, Group.WAIVERS, Group.TRUST)
    ]
    parts = []
    for name, command in commands():
        usage = " ".join([name, *command.collect_usage_pieces(click.Context(command))[1:]])
        about = " ".join(command.help.split())
        own, links = [], []
        for heading, records in option_groups(command):
            if (heading, records) in shared:
                links.append(f"[{heading.lower()}](#{heading.lower().replace(' ', '-')})")
            else:
                own += records
        if links:
            about += f" Also: {', '.join(links)}."
        parts += [f"## `{usage}`\n", about + "\n"]
        if own:
            parts.append(option_table(own))
    for heading, records in shared:
        parts += [f"## {heading}\n", option_table(records)]
    return parts


# The study file


def study_file_page():
    tables = [
        ("`[plan]`", "init", InitSettings),
        ("`[[cases]]`", "declare", DeclareSettings),
        ("`[[outcomes]]`", "seal", SealSettings),
        ("`[evidence.SET]`", "fetch", FetchSettings),
        ("`[runs.NAME]` with `agent`", "run", RunSettings),
        ("`[runs.NAME]` with `file`", "predict", PredictSettings),
        ("`[primary]`", "register", RegisterSettings),
    ]
    for_files = [each.name.replace("_", "-") for each in ANY_FILE.parameters()]
    rows = []
    for heading, command, model in tables:
        keys = list(keys_of(model))
        if set(for_files) <= set(keys):
            listed = in_code_font(key for key in keys if key not in for_files) + ", and those for files"
        else:
            listed = in_code_font(keys)
        rows.append([heading, f"`{command}`", listed])
    return ["## Keys\n", table(["Table", "Command", "Keys"], rows), f"For files: {in_code_font(for_files)}.\n"]


# Codes


def documented_members(enum):
    """Return the members' values and docstrings, by the comment above their group."""
    groups, heading = {}, None
    pattern = r'(?m)^    # (?P<heading>.*)|^    \w+ = "(?P<value>[\w-]+)".*\n    """(?P<meaning>[^"]*)"""'
    for match in re.finditer(pattern, inspect.getsource(enum)):
        if match["heading"]:
            heading = match["heading"]
        else:
            groups.setdefault(heading, []).append([f"`{match['value']}`", " ".join(match["meaning"].split())])
    assert sum(map(len, groups.values())) == len(enum), f"a member of {enum.__name__} has no docstring"
    return groups


def codes_page():
    by_kind = {"reason": [], "warning": [], "note": []}
    errors = []
    for heading, rows in documented_members(Code).items():
        if CODES[rows[0][0].strip("`")].severity == "error":
            errors += [f"### {heading.rstrip('.')}\n", table(["Code", "Meaning"], rows)]
        else:
            by_kind["reason" if "does not stand" in heading else "warning"] += rows
    for check in all_checks():
        if not isinstance(check.code, Code):
            kind = "reason" if check.code.is_a_leak else check.code.severity
            by_kind[kind].append([f"`{check.code}`", summary(check.function)])

    parts = ["## Claims\n", table(["Claim", "Proved when"], documented_members(ClaimName)[None])]
    for kind, rows in by_kind.items():
        parts += [f"## {kind.title()}s\n", table(["Code", "Meaning"], sorted(rows))]
    return [*parts, "## Errors\n", *errors]


# Python


def call_of(name, function):
    """As in `run(name, agent, *, split, …)`. A default is shown only as a question mark."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        if each.kind is each.VAR_POSITIONAL:
            words.append(f"*{each.name}")
        elif each.name != "self":
            is_optional = each.default is not each.empty and each.kind is not each.KEYWORD_ONLY
            words.append(each.name + "?" * is_optional)
    return f"{name}({', '.join(words)})"


def members_of(cls):
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = list(getattr(cls, "model_fields", ()))
    for name, member in vars(cls).items():
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            names.append(call_of(name, getattr(cls, name)))
        elif isinstance(member, property):
            names.append(name)
    return [name for name in names if not name.startswith(("_", "model_", *FOR_THE_LIBRARY))]


def results_of_a_small_study():
    """A `Result`'s keys are in no type, so they are read off real ones."""
    case = {"question": "Rain?", "cutoff": "2025-03-01", "resolves": "2025-03-02"}
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, LEDGER_HOME=name, LEDGER_KEY=""):
        folder = Path(name)
        (folder / "corpus.csv").write_text("text,indexed_at\nRain.,2025-01-01\n")
        (folder / "study.toml").write_text("[plan]\n")
        study = ledger.Ledger.init(folder / "ledger.db")
        yield "apply", study.apply(folder / "study.toml")
        yield "declare", study.declare([case | {"id": "a"}])
        yield "seal", study.seal([{"id": "a", "outcome": 1}])
        yield "fetch", study.fetch(f"corpus:{folder / 'corpus.csv'}")
        yield "register", study.register("mine")
        yield "run", study.run("even", "uniform")
        yield "predict", study.predict("mine", [{"id": "a", "probability": 0.7}])
        yield "close", study.close("mine")
        yield "reveal", study.reveal()
        yield "correct", study.correct([{"id": "a", "outcome": 1}], reason="checked")
        yield "score", study.score()
        yield "reproduce", study.reproduce("even")
        yield "attest", study.attest("mine", folder / "score.json")
        yield "publish", study.publish(folder / "public.db")
        yield "void", study.void("a", reason="moot")


def typed_dicts_in(annotation):
    if is_typeddict(annotation):
        yield annotation
    for argument in get_args(annotation):
        yield from typed_dicts_in(argument)


def key_of(name, annotation):
    """Return a key, with the name of the dict that it holds, if any."""
    inner = next(typed_dicts_in(annotation), None)
    return f"`{name}`" if inner is None else f"`{name}` ({inner.__name__})"


def dict_rows(*roots):
    todo, rows = list(roots), []
    for each in todo:
        hints = get_type_hints(each)
        rows.append([each.__name__, ", ".join(key_of(name, hint) for name, hint in hints.items())])
        for hint in hints.values():
            todo += [inner for inner in typed_dicts_in(hint) if inner not in todo]
    return rows


def column_of(name, annotation):
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    if literals and name not in ("kind", "mode", "role"):  # the manual's concepts have those
        return f"`{name}` ({', '.join(get_args(literals[0]))})"
    return f"`{name}`"


def python_page():
    methods = []
    for name in vars(ledger.Ledger):
        method = getattr(ledger.Ledger, name)
        if callable(method) and not name.startswith("_"):
            returns = inspect.signature(method).return_annotation
            shown = returns if isinstance(returns, str) else getattr(returns, "__name__", "None")
            methods.append([f"`{call_of(name, method)}`", shown.replace("Self", "Ledger")])

    classes = []
    for name in ledger.__all__:
        cls = getattr(ledger, name)
        if name in ("Reading", "Search", "Policy"):  # their fields are options, which the commands' page has
            classes.append([f"`{name}`", summary(cls)])
        elif name != "Ledger" and not issubclass(cls, Exception):
            classes.append([f"`{name}`", in_code_font(members_of(cls))])

    results = [
        [f"`{name}`", in_code_font(result.counts), in_code_font(result.details)]
        for name, result in results_of_a_small_study()
    ]
    tables = []
    for name, each in TABLES.items():
        row_type = each.row_type
        columns = [column_of(column, hint) for column, hint in get_type_hints(row_type).items()]
        tables.append([f"`{name}`", summary(row_type), ", ".join(columns)])
    dicts = dict_rows(VerificationDict, Recomputed, Comparison, Statement)
    return [
        "## Methods of `Ledger`\n",
        table(["Method", "Returns"], methods),
        "## Classes\n",
        table(["Class", "Fields and methods"], classes),
        "## Results\n",
        table(["Method", "`counts`", "`details`"], results),
        "## Dicts\n",
        table(["Type", "Keys"], dicts),
        "## Audit tables\n",
        table(["Table", "A row", "Columns"], tables),
    ]


PAGES = {
    "commands.md": commands_page,
    "study-file.md": study_file_page,
    "codes.md": codes_page,
    "python.md": python_page,
}


def page(name):
    opening, _, _ = (FOLDER / name).read_text("utf-8").partition(MARK)
    return "\n".join([opening + MARK, *PAGES[name]()])


if __name__ == "__main__":
    for name in PAGES:
        (FOLDER / name).write_text(page(name), encoding="utf-8")
