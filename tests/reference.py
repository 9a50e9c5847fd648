"""Writes docs/commands.md from the commands, whose options come from the models in ledger/settings."""

from pathlib import Path

import click

from ledger.settings.files import ANY_FILE
from ledger_cli.main import cli

PAGE = Path(__file__).parent.parent / "docs/commands.md"
FOR_FILES = [each.name for each in ANY_FILE.parameters()]
OPENING = """# Commands

This page is made from `ledger COMMAND --help`. Every command also takes `--db PATH`, `--key FILE` and `--json`.
`eval-ledger` is another name for `ledger`. [Errors and output](errors.md) has the exit statuses.
"""


def commands(group=cli, prefix="ledger"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def table(options, context):
    records = [option.get_help_record(context) for option in options]
    rows = ["| `{}` | {} |".format(flags.replace("|", "\\|"), text) for flags, text in records]
    return "\n".join(["\n| Option | Meaning |", "| --- | --- |", *rows, ""]) if rows else ""


def page():
    sections, shared = [OPENING], {}
    for name, command in commands():
        context = click.Context(command, info_name=name)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        options = [p for p in command.params if isinstance(p, click.Option) and p.name not in ("db", "key", "as_json")]
        shared |= (for_files := {option.name: option for option in options if option.name in FOR_FILES})
        about = " ".join(command.help.split()) + " It takes the [options for files](#options-for-files)." * bool(
            for_files
        )
        sections.append(f"## `{usage}`\n\n{about}\n{table([o for o in options if o.name not in FOR_FILES], context)}")
    return "\n".join([*sections, f"## Options for files\n{table(shared.values(), context)}"])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
