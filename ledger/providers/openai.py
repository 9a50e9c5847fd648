"""The chat completions protocol of OpenAI and of compatible servers: its requests and replies."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from ledger.agents.base import STOPPED, Failure, browsed
from ledger.agents.options import ModelOptions
from ledger.kernel.errors import InputError
from ledger.kernel.fields import Usage
from ledger.kernel.text import some
from ledger.providers import live_web
from ledger.providers.exchanges import CHAT_PATH, ExchangeStatus, RecordedExchange, request_text
from ledger.providers.http import Exchange, Http, api_key, bearer, checked_url
from ledger.providers.openai_errors import ChatService, first_choice, refuses_the_format
from ledger.providers.rate_limit import Meter
from ledger.providers.usage import has_list_price, is_billed, read_usage
from ledger.secrets import redaction
from ledger.stopping import Stop, Stopped

DEFAULT_URL = "https://api.openai.com/v1"
_SET_BY_US = {"model", "messages", "stream", "n"}
_CUT_OFF = ("length", "model_length", "max_tokens", "abort", "insufficient_system_resource")  # as `finish_reason`
_BOUNDS = ("minimum", "maximum", "maxLength", "maxItems")

Messages = list[dict[str, str]]


@dataclass
class Completion:
    """What came of asking once, retries included. Unless there is a `failure`, `text` is what the model said."""

    exchanges: list[RecordedExchange] = field(default_factory=list)
    usages: list[Usage | None] = field(default_factory=list)  # one for each reply that was paid for
    model: str | None = None  # that really answered
    response_format: str = ""  # the name of the one that was used
    has_stepped_down: bool = False  # to that format, since the server refuses a stricter one
    text: str = ""
    was_cut_off: bool = False
    was_all_reasoning: bool = False  # by the server's count of its tokens
    failure: Failure | None = None


class _Format(NamedTuple):
    name: str
    setting: dict[str, Any] | None  # for `response_format`


class _Connection:
    """What a command's cases share in one process."""

    def __init__(self, timeout: float, retries: int, rate: float | None, stop: Stop) -> None:
        self.http = Http(timeout, retries, Meter(rate, stop=stop))
        self.refused_formats: set[str] = set()


@lru_cache(maxsize=8)
def _workers_connection(command: str, timeout: float, retries: int, rate: float | None) -> _Connection:
    """A worker gets a new copy of the agent with each case."""
    return _Connection(timeout, retries, rate, Stop())


class OpenAiServer:
    """Where the operator's requests go, and with which key."""

    def __init__(self, base_url: str | None) -> None:
        self.base_url = checked_url(base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL)
        self.address = redaction.address(self.base_url)

    def url(self, path: str) -> str:
        """For a path as OpenAI's own server has it."""
        parts = urlsplit(self.base_url)
        base = parts.path.rstrip("/").removesuffix("/chat/completions")  # Azure shows its users the whole address
        return parts._replace(path=base + path.removeprefix("/v1")).geturl()

    def headers(self) -> dict[str, str]:
        if "api-version" in parse_qs(urlsplit(self.base_url).query):  # Azure
            key = api_key("AZURE_OPENAI_API_KEY", required=False) or api_key("OPENAI_API_KEY", required=False)
            return {"api-key": key} if key else {}
        return bearer("OPENAI_API_KEY", required=self.base_url == DEFAULT_URL)


class ChatRequests:
    """The requests that ask a model for JSON. A subclass says where their replies come from."""

    def __init__(self, model: str, config: dict[str, Any]) -> None:
        if ours := config.keys() & _SET_BY_US:
            raise InputError(f"the config cannot set {some(ours)}. Use --prompt and --samples.")
        self.model = model
        self.config = config

    def check_settings(self) -> None:
        live_web.refuse_settings(self.model, self.config)

    def complete(self, messages: Messages, schema: dict[str, Any] | None, sample: int, deadline: float) -> Completion:
        """Ask for JSON: of that schema, or any object. `sample` numbers the answers to one case from 0."""
        raise NotImplementedError

    def _formats(self, schema: dict[str, Any] | None) -> list[_Format]:
        """Those to try, from the strictest down. The user's own is pinned, and so is the only one."""
        text = _Format("text", None)
        if "response_format" in self.config:
            own = self.config["response_format"]
            return [text if own is None else _Format("config", own)]
        without_a_schema = [_Format("json_object", {"type": "json_object"}), text]
        if schema is None:
            return without_a_schema
        return [
            _Format("json_schema", _schema_format(schema)),
            _Format("json_schema_without_bounds", _schema_format(_without_bounds(schema))),
            *without_a_schema,
        ]

    def _body(self, messages: Messages, format: _Format, sample: int) -> dict[str, Any]:
        body = {"model": self.model, "messages": messages, "response_format": format.setting} | self.config
        body = {name: value for name, value in body.items() if value is not None}
        if isinstance(seed := body.get("seed"), int):
            body["seed"] = seed + sample  # or every sample would be the same
        return body


class ChatCompletions(ChatRequests):
    def __init__(self, model: str, config: dict[str, Any], options: ModelOptions, timeout: float, stop: Stop) -> None:
        super().__init__(model, config)
        self._server = OpenAiServer(options.base_url)
        self._url = self._server.url(CHAT_PATH)
        self._timeout = timeout
        self._retries = options.checked_retries()
        self._rate = options.checked_rate()
        self._stop = stop
        self._command = secrets.token_hex(8)
        self._connection: _Connection | None = None
        self.address = self._server.address

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connection": None}

    def connect(self) -> None:
        """Raise now if there is no usable key or proxy."""
        self._server.headers()
        if self._connection is None:  # else an earlier round has made it
            self._connection = _Connection(self._timeout, self._retries, self._rate, self._stop)
        self._connection.http.prepare()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.http.close()

    def has_price(self) -> bool:
        reports_cost = urlsplit(self._url).hostname == "openrouter.ai"
        return reports_cost or has_list_price(self.model, self.address)

    def complete(self, messages: Messages, schema: dict[str, Any] | None, sample: int, deadline: float) -> Completion:
        connection = self._connection or _workers_connection(self._command, self._timeout, self._retries, self._rate)
        completion = Completion()
        formats = self._formats(schema)
        known_as_refused = connection.refused_formats.copy()
        refused = []
        for format in formats:
            if format.name in known_as_refused and format is not formats[-1]:
                continue
            try:
                exchange = self._post(connection.http, self._body(messages, format, sample), deadline, completion)
            except Stopped:
                completion.failure = STOPPED
                return completion
            if completion.failure:
                return completion
            if exchange.error is None or not refuses_the_format(exchange.error):
                break
            refused.append(format.name)

        if exchange.cause:
            completion.failure = _failure(exchange)
            return completion
        # Only an answer in another format shows that the format was at fault, and not this case.
        connection.refused_formats.update(refused)
        completion.response_format = format.name
        completion.has_stepped_down = format is not formats[0]
        _read(exchange, completion)
        return completion

    def _post(self, http: Http, body: dict[str, Any], deadline: float, completion: Completion) -> Exchange:
        """Adds every attempt to the completion, and returns the last."""
        for exchange in http.attempts(self._url, body, self._server.headers(), ChatService(), deadline):
            sign = live_web.sign_of_browsing(exchange.reply, _message(exchange), self.config)
            recorded = as_recorded(exchange, CHAT_PATH, body, self.address, has_browsed=sign is not None)
            completion.exchanges.append(recorded)
            if exchange.cause is None or is_billed(recorded.usage):
                completion.usages.append(recorded.usage)
            if sign:
                completion.failure = browsed(sign)  # even in a reply that failed, which is then not retried
                break
        return exchange


class RecordedChat(ChatRequests):
    """Answers from the record alone. `take` finds the reply to the first of some requests that has one, or raises."""

    def __init__(self, model: str, config: dict[str, Any], take: Callable[[list[str]], RecordedExchange]) -> None:
        super().__init__(model, config)
        self._take = take

    def complete(self, messages: Messages, schema: dict[str, Any] | None, sample: int, deadline: float) -> Completion:
        recorded = self._take([request_text(self._body(messages, format, sample)) for format in self._formats(schema)])
        completion = Completion(usages=[recorded.usage])
        _read(Exchange(recorded.status, recorded.response, ChatService().parsed(recorded.response or "")), completion)
        return completion


def as_recorded(
    exchange: Exchange, path: str, body: dict[str, Any], address: str, *, has_browsed: bool
) -> RecordedExchange:
    result: ExchangeStatus = "answered" if exchange.cause is None else "failed"
    model = _model_of(exchange)
    return RecordedExchange(
        path=path,
        request=request_text(body),
        status=exchange.status,
        response=exchange.text,
        result="browsed" if has_browsed else result,
        model=model,
        usage=read_usage(exchange.reply.get("usage"), model or str(body.get("model")), address),
    )


def _schema_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "forecast", "strict": True, "schema": schema}}


def _without_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    loose = {keyword: value for keyword, value in schema.items() if keyword not in _BOUNDS}
    if "items" in loose:
        loose["items"] = _without_bounds(loose["items"])
    if "properties" in loose:
        loose["properties"] = {name: _without_bounds(each) for name, each in loose["properties"].items()}
    return loose


def _failure(exchange: Exchange) -> Failure:
    assert exchange.cause
    if exchange.stop:
        return Failure("interrupted", exchange.problem, stop=exchange.stop)
    return Failure(exchange.cause, exchange.problem, is_lasting=exchange.is_turned_down)


def _model_of(exchange: Exchange) -> str | None:
    model = exchange.reply.get("model")
    return model[:1000] if isinstance(model, str) and model else None


def _message(exchange: Exchange) -> dict[str, Any]:
    message = first_choice(exchange.reply).get("message")
    return message if isinstance(message, dict) else {}


def _read(exchange: Exchange, completion: Completion) -> None:
    """Take a usable reply into the completion."""
    completion.model = _model_of(exchange)
    message = _message(exchange)
    finish_reason = str(first_choice(exchange.reply).get("finish_reason")).lower()
    if message.get("refusal") or finish_reason == "content_filter":
        completion.failure = Failure("refusal", str(message.get("refusal") or "stopped by a content filter"))
    elif not message and finish_reason not in _CUT_OFF:
        completion.failure = Failure("service", f"the reply has no message: {exchange.text!s:.200}")
    else:
        completion.text = _text(message.get("content"))
        completion.was_cut_off = finish_reason in _CUT_OFF
        usage = completion.usages[-1]
        completion.was_all_reasoning = usage is not None and usage.get("reasoning") == usage["output"]


def _text(content: object) -> str:
    if not isinstance(content, list):
        return str(content or "")
    parts = [part for part in content if isinstance(part, dict) and part.get("type") not in ("thinking", "reasoning")]
    return "".join(str(part.get("text", "")) for part in parts)
