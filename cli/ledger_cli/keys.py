"""Commands for keys."""

from typing import Any

import click

from ledger_cli import options as opt
from ledger_cli import output


@click.group(cls=opt.StrictGroup)
def key() -> None:
    """Make keys, and choose who may write."""


def _print(public_key: str, as_json: bool) -> None:
    if as_json:
        output.emit({"public_key": public_key})
    else:
        output.line(public_key)


@key.command()
@click.argument("file")
@opt.common
def new(file: str, as_json: bool, **_: Any) -> None:
    """Make a key file, and print its public key."""
    from ledger import Ledger

    opt.refuse("key", f"the new key is {file}")
    _print(Ledger.new_key(file), as_json)


@key.command()
@click.argument("file", required=False)
@opt.common
def show(file: str | None, key: str | None, as_json: bool, **_: Any) -> None:
    """Print a public key, by default your own."""
    from ledger import Ledger

    if file:
        opt.refuse("key", f"the key to show is {file}")
    _print(Ledger.public_key(file or key), as_json)


@key.command()
@click.argument("public_key")
@click.option("--label", metavar="TEXT", help="Whose key it is.")
@opt.common
def grant(as_json: bool, **options: Any) -> None:
    """Let another key write, from now on."""
    with opt.opened(options) as ledger:
        result = ledger.grant(**options)
    output.result(result, as_json, "Keys")


@key.command()
@click.argument("public_key")
@opt.common
def revoke(as_json: bool, **options: Any) -> None:
    """End a grant. What the key wrote before still stands."""
    with opt.opened(options) as ledger:
        result = ledger.revoke(**options)
    output.result(result, as_json, "Keys")
