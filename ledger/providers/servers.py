"""A service's address and API key, as the operator gives them. Importing this does not load httpx."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.secrets import detection, redaction
from ledger.secrets.detection import Secrets


def checked_url(url: str) -> str:
    """Return the URL without a trailing slash. Raise InputError unless it is one that httpx can request."""
    import httpx  # slow to load

    with suppress(httpx.InvalidURL, ValueError, TypeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return url.rstrip("/")
    raise InputError("a server's address must start with http:// or https://, and name a host.")


def api_key(variable: str, *, required: bool) -> str:
    """Return the key in an environment variable, or "" if there is none."""
    key = os.environ.get(variable, "").strip()
    fits_in_header = key.isascii() and key.isprintable()
    if (required and not key) or not fits_in_header:
        raise Unavailable(Code.NO_KEY, f"{variable} is not set to a usable value. Set it, and repeat the command.")
    return key


def bearer(variable: str, *, required: bool) -> dict[str, str]:
    """Return the Authorization header for the key in an environment variable, if there is one."""
    key = api_key(variable, required=required)
    return {"Authorization": f"Bearer {key}"} if key else {}


def passed_on(client_headers: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Return those of a client's headers. One that is not ASCII cannot be sent, and means nothing to a provider."""
    return {name: value for name, value in client_headers.items() if name in names and value.isascii()}


class Server(ABC):
    """Where a model provider's requests go, and with which key. One server can serve several APIs."""

    meta_key: str  # under which a run records the address
    key_variables: Sequence[str]  # the environment variables that can hold the operator's key
    variable_prefixes: tuple[str, ...]  # of all the variables that its SDKs read
    key_prefix: str  # what its keys start with

    def __init__(self, base_url: str | None = None) -> None:
        self.base_url = checked_url(base_url or self.default_url())
        self.address = redaction.url_without_credentials(self.base_url)  # without secrets, to be shown and recorded

    @classmethod
    @abstractmethod
    def default_url(cls) -> str:
        """Return the base URL in the operator's environment, or else the provider's own."""

    @classmethod
    @abstractmethod
    def client_variables(cls, url: str, key: str) -> dict[str, str]:
        """Return the environment variables that point the provider's SDKs at a gateway."""

    @abstractmethod
    def url(self, path: str, client_query: Mapping[str, str]) -> str:
        """Return the URL for an API's path. Of a client's query, pass on only what is known to be harmless."""

    @abstractmethod
    def headers(self, client_headers: Mapping[str, str]) -> dict[str, str]:
        """Return the operator's key, and those of a client's headers that are known to be harmless.

        Raise Unavailable if a key is needed and there is none.
        """

    def can_be_called(self) -> bool:
        """A provider's own server cannot, without a key."""
        try:
            self.headers({})
        except Unavailable:
            return False
        return True

    def secrets(self) -> Secrets:
        keys = {os.environ.get(name, "").strip(): f"the value of {name}" for name in self.key_variables}
        return keys | detection.in_url(self.base_url)
