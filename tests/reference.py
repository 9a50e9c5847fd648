"""Writes docs/commands.md from the commands' own help."""

from pathlib import Path

import click

from ledger_cli.main import cli

PAGE = Path(__file__).parent.parent / "docs/commands.md"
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


def page():
    sections = [OPENING]
    for name, command in commands():
        context = click.Context(command, info_name=name)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        records = [
            option.get_help_record(context) for option in command.params if option.name not in ("db", "key", "as_json")
        ]
        rows = ["| `{}` | {} |".format(flags.replace("|", "\\|"), text) for flags, text in filter(None, records)]
        table = "\n".join(["\n| Option | Meaning |", "| --- | --- |", *rows, ""]) if rows else ""
        sections.append(f"## `{usage}`\n\n{' '.join(command.help.split())}\n{table}")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
