"""Commands for keys."""

import click

from ledger_cli import output
from ledger_cli.commands import Call, StrictGroup, command, refuse


def _print(public_key: str, call: Call) -> None:
    if call.as_json:
        output.emit({"public_key": public_key})
    else:
        output.line(public_key)


@command()
@click.argument("file")
def new(call: Call, file: str) -> None:
    """Make a key file, and print its public key."""
    from ledger import Ledger

    refuse("key", f"the new key is {file}")
    _print(Ledger.new_key(file), call)


@command()
@click.argument("file", required=False)
def show(call: Call, file: str | None) -> None:
    """Print a public key, by default your own."""
    from ledger import Ledger

    if file:
        refuse("key", f"the key to show is {file}")
    _print(Ledger.public_key(file or call.key), call)


@command("study:GrantSettings")
def grant(call: Call) -> None:
    """Let another key write, from now on."""
    with call.open() as ledger:
        result = ledger.grant(**call.arguments())
    output.result(result, call.as_json, "Keys")


@command()
@click.argument("public_key")
def revoke(call: Call, public_key: str) -> None:
    """End a grant. What the key wrote before still stands."""
    with call.open() as ledger:
        result = ledger.revoke(public_key)
    output.result(result, call.as_json, "Keys")


key = StrictGroup("key", [new, show, grant, revoke], help="Make keys, and choose who may write.")
