"""The Jinja environment of the report and of notebooks, in which a user's string can never become markup."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ledger.kernel.text import visible


def environment(package: str) -> Environment:
    """Return an environment for the package's folder `templates`."""
    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_control_characters,
        trim_blocks=True,
    )


def _escape_control_characters(value: Any) -> Any:
    # By its exact type, since our own markup is a kind of `str` too.
    return visible(value) if type(value) is str else value
