"""The three protocols that the gateway forwards, and the operator's servers for them."""

import os
from collections.abc import Callable, Container, Mapping
from typing import Any, Literal, NamedTuple

from ledger.providers import allowed, live_web, streams
from ledger.providers.errors import ServerError, Treatment
from ledger.providers.exchanges import CHAT_PATH, RecordedExchange
from ledger.providers.http import api_key, checked_url
from ledger.providers.openai import OpenAiServer
from ledger.providers.openai_errors import ChatService
from ledger.providers.sse import is_a_stream
from ledger.secrets import detection, redaction

Json = dict[str, Any]
ANTHROPIC_URL = "https://api.anthropic.com"
KEY_VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class Api(NamedTuple):
    provider: Literal["openai", "anthropic"]
    check: Callable[[Json, Container[str]], None]
    fold: Callable[[str], Json | None]
    is_free: bool = False  # it only counts tokens


APIS = {
    CHAT_PATH: Api("openai", allowed.check_chat, streams.fold_chat),
    "/v1/responses": Api("openai", allowed.check_responses, streams.fold_responses),
    "/v1/responses/input_tokens": Api("openai", allowed.check_responses, streams.fold_responses, is_free=True),
    "/v1/messages": Api("anthropic", allowed.check_messages, streams.fold_messages),
    "/v1/messages/count_tokens": Api("anthropic", allowed.check_messages, streams.fold_messages, is_free=True),
}


class ForwardedService(ChatService):
    """The other two protocols word their errors as chat completions do."""

    def __init__(self, path: str) -> None:
        self._path = path

    def parsed(self, text: str) -> Any:
        return APIS[self._path].fold(text) if is_a_stream(text) else super().parsed(text)

    def is_usable(self, reply: Json) -> bool:
        return super().is_usable(reply) if self._path == CHAT_PATH else not self.error_in(reply)

    def treatment(self, error: ServerError) -> Treatment:
        """The agent chose the model and its options, and may do without one that the server lacks."""
        if error.status in (404, 405) or (error.status == 400 and error.code.startswith("unsupported_")):
            return Treatment()
        return super().treatment(error)


def reply_in(exchange: RecordedExchange) -> Json:
    reply = ForwardedService(exchange.path).parsed(exchange.response or "")
    return reply if isinstance(reply, dict) else {}


def _objects_in(reply: Json, name: str) -> list[Json]:
    items = reply.get(name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def output_items(reply: Json) -> list[Json]:
    """Those of a reply of the Responses protocol."""
    return _objects_in(reply, "output")


def sign_of_browsing(reply: Json, request: Json) -> str | None:
    of_choices = [choice.get("message") for choice in _objects_in(reply, "choices")]
    for message in (reply, *of_choices, *output_items(reply)):
        if isinstance(message, dict) and (sign := live_web.sign_of_browsing(reply, message, request)):
            return sign
    return None


class AnthropicServer:
    def __init__(self) -> None:
        self.base_url = checked_url(os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL)
        self.address = redaction.address(self.base_url)

    def headers(self, agents: Mapping[str, str]) -> dict[str, str]:
        """The key goes in the header in which the agent's SDK sent its own, as that fits the version it names."""
        headers = {name: agents[name] for name in ("anthropic-version", "anthropic-beta") if name in agents}
        token = api_key("ANTHROPIC_AUTH_TOKEN", required=False)
        key = api_key("ANTHROPIC_API_KEY", required=self.base_url == ANTHROPIC_URL and not token)
        if key and "x-api-key" in agents:
            headers["x-api-key"] = key
        elif key or token:
            headers["Authorization"] = f"Bearer {key or token}"
        return headers


class Destination(NamedTuple):
    url: str
    headers: dict[str, str]
    address: str  # without secrets


class Providers:
    """As the operator's environment names them."""

    def __init__(self) -> None:
        self._openai = OpenAiServer(None)
        self._anthropic = AnthropicServer()
        self.addresses = {"base_url": self._openai.address, "anthropic_base_url": self._anthropic.address}
        self.secrets = {os.environ.get(name, "").strip(): f"the value of {name}" for name in KEY_VARIABLES}
        for server in (self._openai, self._anthropic):
            self.secrets |= detection.in_a_url(server.base_url)

    def destination(self, path: str, query: str, agents_headers: Mapping[str, str]) -> Destination:
        """Raises Unavailable if the key is lacking. No other header or query of the agent's is passed on."""
        if APIS[path].provider == "openai":
            return Destination(self._openai.url(path), self._openai.headers(), self._openai.address)
        url = self._anthropic.base_url + path + ("?beta=true" if query == "beta=true" else "")
        return Destination(url, self._anthropic.headers(agents_headers), self._anthropic.address)
