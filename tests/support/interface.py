"""All that a program can rely on, as one fact a line: names, signatures, options, JSON fields and exit statuses.

`python tests/interface.py > tests/fixtures/interface-N.txt` records a release. Run it with that release installed.
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import tempfile
from contextlib import chdir

import click

import ledger
import ledger.trl
from authorities import Tsa
from ledger_cli.main import cli
from servers import Server, chat
from studies import CASES, CORPUS, LEDGER, PREDICTIONS, ROOT, case, jsonl, write

TABLES = ["cases", "evidence", "runs", "predictions", "outcomes", "scores", "case_timeline", "accounting"]


def function_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires: {' '.join(p.name for p in named if p.default is p.empty)}".rstrip()
    for position, parameter in enumerate(parameters):
        yield f"{name} takes {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at position {position}"
        if isinstance(parameter.default, str | int | float | tuple | None):
            yield f"{name} takes {parameter.name}, by default {parameter.default!r}"


def class_facts(name, cls):
    for base in cls.__mro__[1:]:
        if base is Exception or base.__name__ in ledger.__all__:
            yield f"{name} is a {base.__name__}"
    if name not in ("Ledger", "Training"):  # those are made by `Ledger.init`, `Ledger.open` and `Ledger.train`
        yield from function_facts(
            name, cls if dataclasses.is_dataclass(cls) or not hasattr(cls, "at") else cls.__init__
        )
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for attribute in [*vars(cls), *fields, *getattr(cls, "model_fields", ())]:
        if attribute in ("__enter__", "__exit__") or not attribute.startswith(("_", "model_")):
            yield f"{name} has {attribute}"
            if inspect.isroutine(getattr(cls, attribute, None)) and not attribute.startswith("_"):
                yield from function_facts(f"{name}.{attribute}", getattr(cls, attribute))


def python_facts():
    for name in ledger.__all__:
        yield f"ledger exports {name}"
        yield from class_facts(name, getattr(ledger, name))
    for name in ledger.trl.__all__:
        yield from function_facts(f"trl.{name}", getattr(ledger.trl, name))


def command_facts(name="ledger", command=cli):
    yield f"`{name}` requires: {' '.join(sorted(p.opts[0] for p in command.params if p.required))}".rstrip()
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for position, argument in enumerate(arguments):
        yield f"`{name}` takes {'any number of words' if argument.nargs < 0 else 'a word'} at position {position}"
    for option in command.params:
        for flag in option.opts if isinstance(option, click.Option) else ():
            yield f"`{name}` takes {flag} {'alone' if option.is_flag else 'with a value'}"
            if option.multiple:
                yield f"`{name}` takes {flag} several times"
            if isinstance(option.default, str | int | float) and not option.is_flag:
                yield f"`{name}` takes {flag}, by default {option.default!r}"
            if option.envvar:
                yield f"`{name}` takes {flag} from ${option.envvar}"
            for choice in getattr(option.type, "choices", ()):
                yield f"`{name}` takes {flag} {choice}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(f"{name} {word}", subcommand)


def documented_facts():
    """Codes, claims, event types, tables and variables lead the rows of the manual's tables."""
    for page in ("errors.md", "format.md", "proofs.md", "audit.md", "caveats.md"):
        for cell in re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs" / page).read_text("utf-8")):
            for name in re.findall(r"`([\w.-]+)`", cell):
                yield f"the manual lists {name}"


def fields_of(value, path):
    """Each place in a JSON value, with its type. A null says only that the field is there."""
    yield f"{path} is present"
    if isinstance(value, dict):
        for name, item in value.items():
            yield from fields_of(item, f"{path}.{name}")
    elif isinstance(value, list):
        yield f"{path} is a list"
        for item in value:
            yield from fields_of(item, f"{path}[]")
    elif value is not None:
        yield f"{path} is {type(value).__name__}"


def study_commands(model, authority):
    """A study that reaches every command, and most of the fields that each can print."""
    options = case("E", options="x|y", outcome="x", group="g", cluster="c", query="happen")
    rows = [row | {"topic": "one", "note": "shown"} for row in [*CASES, options, case("V")]]
    cases, corpus = jsonl("cases.jsonl", rows), f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    metric = write("metric.py", "def gap(prediction, outcome):\n    return 0.0\n") + ":gap"
    other = ledger.Ledger.new_key("other.pem")
    yield "init", "--custom-metric", metric, "--worst", 1, "--average-over", "topic"
    yield "key new", "new.pem"
    yield ("key show",)
    yield "key grant", other, "--label", "ci"
    yield "key revoke", other
    yield "declare", cases, "--show", "note"
    yield "seal", cases
    yield "void", "V", "--reason", "ill-posed"
    yield "fetch", "--source", corpus, "--price", 1
    yield "brief", "A"
    yield "run", "m", "--agent", "openai:m", "--base-url", model.url, "--source", corpus, "--samples", 2, "--primary"
    yield "predict", "r", jsonl("predictions.jsonl", PREDICTIONS)
    yield "close", "r"
    yield "reveal", cases
    yield "correct", jsonl("corrections.jsonl", [{"id": "A", "outcome": 0}]), "--reason", "wrong"
    yield ("score",)
    yield "anchor", "--tsa", authority.url
    yield "replay", "--per-case", "--by", "topic", "--metric", "brier", "--metric", "auc"
    yield "compare", "m", "r", "--kind", "binary"
    yield "verify", "--run", "m", "--max-score", 1
    yield "verify", "--run", "nobody"
    yield ("audit",)
    yield ("report",)
    yield ("checkpoint",)
    yield ("status",)
    yield "show", "A"
    yield ("log",)
    yield "sql", "SELECT count(*) AS n FROM cases"
    yield "blob", json.loads(next(ledger.Ledger.open().log(type="evidence.fetched")))["data"]["texts"]
    yield "export", "cases", "-o", "cases.csv"
    yield "fork", "ledger.db", "fork.db"
    yield "status", "--db", "fork.db"
    yield "run", "late", "--agent", "uniform"
    yield "show", "nothing"
    yield "status", "--db", "nothing.db"
    yield ("demo",)


def answer(request):
    shares = {"probabilities": {"x": 0.5, "y": 0.5}} if b"Options" in request.raw else {"probability": 0.7}
    return chat(shares | {"rationale": "Why not.", "cites": ["early", "other"], "confidence": 0.5})


def json_facts():
    """Works in the current folder."""
    model, authority = Server(answer), Server(Tsa())
    try:
        for name, *words in study_commands(model, authority):
            command = [*LEDGER, *name.split(), *map(str, words), "--json"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.stdout, done.stderr
            for line in done.stdout.splitlines():
                value = json.loads(line)
                about = f" for {value['type']}" if name == "log" else ""
                yield from fields_of(value, f"`ledger {name}`{about} exits {done.returncode}: $")
    finally:
        model.stop()
        authority.stop()
    study = ledger.Ledger.open()
    for table in ["briefs", *TABLES]:
        rows = study.rows(table)
        yield from fields_of(rows, f"rows of {table}: $")
        for position, column in enumerate(rows[0]):
            yield f"rows of {table} have {column} at position {position}"
    verdict = study.verify()
    for name, value in {"claim": verdict.claims["order"], "finding": verdict.findings[0]}.items():
        for field in dataclasses.fields(value):
            yield f"a {name} has {field.name}"


def facts():
    return {*python_facts(), *command_facts(), *documented_facts(), *json_facts()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["LEDGER_HOME"] = folder
        print("\n".join(sorted(facts())))
