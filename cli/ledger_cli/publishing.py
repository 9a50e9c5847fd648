"""Commands that make what is handed to a stranger."""

from typing import Any

import click

from ledger.kernel.text import head_label
from ledger_cli import documents, output, render
from ledger_cli import options as opt

_output = click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")


@click.command()
@click.argument("run")
@click.option("--split", multiple=True, metavar="NAME", help="Several are pooled. Default: all its held-out splits.")
@click.option("--against", metavar="RUN", help="Also attest the paired difference from this run.")
@_output
@click.option("--format", type=click.Choice(list(documents.ESCAPES)), help="Escape the printed sentence for this.")
@opt.flag("--force", "Attest a run whose command or config holds a secret, and replace any plain file.")
@opt.scorers
@opt.common
def attest(format: str | None, as_json: bool, **options: Any) -> None:
    """Write a score as a statement that anyone can confirm."""
    if as_json:
        opt.refuse("format", "--json prints the sentence as it is")
    with opt.opened(options) as ledger:
        result = ledger.attest(**options)
    sentence = result.details["sentence"]
    if format:
        sentence = documents.ESCAPES[format](sentence)
    render.show(result.to_dict(), as_json, lambda _: output.line(sentence))
    output.say(f"Wrote {options['output']}. `ledger verify --attestation` confirms it.")


@click.command()
@_output
@opt.flag("--force", "Publish though an event holds a secret or a long quotation, and replace any plain file.")
@opt.common
def publish(as_json: bool, **options: Any) -> None:
    """Copy the ledger without its evidence and transcripts."""
    with opt.opened(options) as ledger:
        result = ledger.publish(**options)
    about = result.details
    headline = f"Wrote {about['output']}: {head_label(about['origin'], about['size'], about['root'])}"
    render.show(result.to_dict(), as_json, lambda _: output.line(headline))
