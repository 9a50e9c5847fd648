"""Commands that make what is handed to a stranger."""

import click

from ledger.views.labels import head_label
from ledger_cli import documents, output, render
from ledger_cli.commands import Call, command, refuse


@command("publishing:AttestSettings")
@click.option("--format", type=click.Choice(list(documents.ESCAPES)), help="Escape the printed sentence for this.")
def attest(call: Call, format: str | None) -> None:
    """Write a score as a statement that anyone can confirm.

    RUN is by default the primary run.
    """
    if call.as_json:
        refuse("format", "--json prints the sentence as it is")
    with call.open() as ledger:
        result = ledger.attest(**call.arguments())
    sentence = result.details["sentence"]
    if format:
        sentence = documents.ESCAPES[format](sentence)
    render.show(result.to_dict(), call.as_json, lambda _: output.line(sentence))
    output.say(f"Wrote {result.details['output']}.")
    output.say("If you send a published copy, put its name in place of the ledger's.")
    output.say(f"A reader checks it with: {result.details['command']}")


@command("publishing:PublishSettings")
def publish(call: Call) -> None:
    """Copy the ledger without its evidence and transcripts."""
    with call.open() as ledger:
        result = ledger.publish(**call.arguments())
    about = result.details
    headline = f"Wrote {about['output']}: {head_label(about['origin'], about['size'], about['root'])}"
    render.show(result.to_dict(), call.as_json, lambda _: output.line(headline))
