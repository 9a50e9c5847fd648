"""Studies for the tests of flattering numbers and of honest work, made with the commands alone."""

import json
import random
import shlex
from pathlib import Path
from string import Template

from studies import ROOT, case, cli, cli_json, jsonl

CUSTODIAN = ("--key", "custodian.pem")


def two_hundred(**fields):
    """An agent is sure of every fifth case, and guesses at the rest. Each row has its forecast."""
    chance, rows = random.Random(4), []
    for n in range(200):
        probability = chance.choice([0.1, 0.9]) if n % 5 == 0 else 0.5
        rows.append(case(f"c{n}", probability=probability, outcome=int(chance.random() < probability), **fields))
    return rows


def is_sure(row):
    return row["probability"] != 0.5


def brier(rows):
    return sum((row["probability"] - row["outcome"]) ** 2 for row in rows) / len(rows)


def ids(rows):
    return [row["id"] for row in rows]


def guarded(*plan, max_score=0.15):
    """Makes a ledger with a separate custodian. Returns the auditor's command for the run "agent"."""
    key = cli("key", "new", "custodian.pem").stdout.strip()
    cli("init", "--custodian", key, *plan)
    claims = "--trust-custodian", key, "--require", "custody", "--require", "complete"
    return "verify", *claims, "--run", "agent", "--max-score", max_score, "--min-coverage", 1


def declare(rows, *words):
    return cli("declare", jsonl("cases.jsonl", rows), *words)


def predict(name, rows, *words, **options):
    return cli("predict", name, jsonl("predictions.jsonl", rows), *words, **options)


def reveal_and_score(*words):
    cli("reveal", *words)
    return cli_json("score")


def finished_study(rows, *words):
    cli("init")
    declare(rows, *words)
    predict("agent", rows)
    reveal_and_score()


def by_code(found):
    """The messages of a command's findings and caveats."""
    return {each["code"]: each["message"] for each in [*found.get("findings", ()), *found["caveats"]]}


def warnings(*words, status=0):
    """The codes of `verify`'s findings. Its warnings are only about its subject, and a note is no finding."""
    return {each["code"] for each in cli_json("verify", *words, status=status)["findings"]}


def reasons(verification):
    """The messages of the reasons for which a verdict fails."""
    return {each["code"]: each["message"] for each in verification["verdict"]["reasons"]}


def statuses(verdict, *claims):
    return [verdict["claims"][claim]["status"] for claim in claims]


def in_every_view(code, *waivers, status=0, about_subject=True):
    """Demands that every view gives this caveat, in the same words as JSON and by its code as text. Returns those.

    `waivers` go to the commands that give a verdict, and `status` is their exit status. A warning that is not
    `about_subject` must be in every view but `verify`.
    """
    views = [(["audit", *waivers], status), (["score"], 0), (["replay"], 0), (["compare"], 0)]
    if about_subject:
        views.append((["verify", "--details", *waivers], status))
    else:
        assert code not in by_code(cli_json("verify", *waivers, status=status))
    messages = set()
    for words, expected in views:
        messages.add(by_code(cli_json(*words, status=expected))[code])
        assert code in cli(*words, status=expected).stdout, words
    cli("report", *waivers, status=status)
    leaderboards = Path("report.html").read_text("utf-8").partition('<section id="claims">')[0]
    assert f"<code>{code}</code>" in leaderboards
    (message,) = messages
    return message


def events(type):
    return [json.loads(line)["data"] for line in cli("log", "--type", type, "--json").stdout.splitlines()]


def section_on_files(title):
    return (ROOT / "docs/data.md").read_text("utf-8").partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def file_recipe(title):
    """The commands under a heading of the manual's page on files."""
    return [line for line in section_on_files(title).replace("\\\n", "").splitlines() if line.startswith("ledger ")]


def follow(lines, status=0, **variables):
    """Runs commands as the manual writes them."""
    return [cli(*shlex.split(Template(line).substitute(variables))[1:], status=status) for line in lines]
