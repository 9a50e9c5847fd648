"""The chat completions protocol of OpenAI and of compatible servers: its requests, replies and errors."""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from ledger.agents.options import ModelOptions
from ledger.codes import Code
from ledger.core.fields import Usage
from ledger.errors import InputError
from ledger.net.http import Http, bearer, checked_url
from ledger.net.services import Service
from ledger.running import redact
from ledger.running.agent import Failure
from ledger.running.sources import Meter
from ledger.text import some

DEFAULT_URL = "https://api.openai.com/v1"
DEFAULT_RETRIES = 3
_LIVE_MODEL = re.compile(r":online|(^|[-/])search(-|$)|deep-research|(^|/)sonar|^groq/compound", re.IGNORECASE)
_LIVE_OPTION = re.compile(r"^(plugins|tools|functions|models|data_sources)$|search|^web|grounding", re.IGNORECASE)
_SET_BY_US = {"model", "messages", "stream", "n"}

Messages = list[dict[str, str]]


@dataclass
class Completion:
    """One request and what came of it. Unless there is a `failure`, `text` is what the model said."""

    exchange: dict[str, Any]  # for the transcript
    usage: Usage | None = None
    model: str | None = None  # that really answered
    text: str = ""
    was_cut_off: bool = False
    failure: Failure | None = None


@cache
def _http(process: int, timeout: float, retries: int, rate: float | None) -> Http:
    """Shared by a process's cases, and never pickled."""
    return Http(timeout, retries, Meter(rate))


class ChatCompletions(Service):
    def __init__(self, model: str, config: dict[str, Any], options: ModelOptions, timeout: float) -> None:
        _refuse_live_web(model, config)
        if ours := config.keys() & _SET_BY_US:
            raise InputError(f"the config cannot set {some(ours)}. Use --prompt and --samples.")
        self._model = model
        self._config = config
        self._url = checked_url(options.base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL)
        self._timeout = timeout
        self._retries = DEFAULT_RETRIES if options.retries is None else options.retries
        self._rate = options.rate
        self.address = redact.address(self._url)

    def _headers(self) -> dict[str, str]:
        return bearer("OPENAI_API_KEY", required=self._url == DEFAULT_URL)

    def _http(self) -> Http:
        return _http(os.getpid(), self._timeout, self._retries, self._rate)

    def prepare(self) -> None:
        """Raise now if there is no usable key, and connect before threads race to."""
        self._headers()
        self._http()

    def close(self) -> None:
        self._http().close()

    def complete(self, messages: Messages, schema: dict[str, Any] | None, sample: int) -> Completion:
        """Ask for JSON: of that schema, or any object. `sample` numbers the answers to one case from 0."""
        body = {"model": self._model, "messages": messages, "response_format": _response_format(schema)} | self._config
        body = {name: value for name, value in body.items() if value is not None}
        if isinstance(seed := body.get("seed"), int):
            body["seed"] = seed + sample  # or every sample would be the same
        exchange = self._http().post_json(f"{self._url}/chat/completions", body, self._headers(), self)

        reply = exchange.reply
        completion = Completion({"request": body, "status": exchange.status, "response": exchange.text}, _usage(reply))
        if exchange.cause:
            completion.failure = Failure(exchange.cause, exchange.problem)
            return completion
        if isinstance(reply.get("model"), str):
            completion.model = reply["model"]
        choice = _first_choice(reply)
        message = choice.get("message")
        if not isinstance(message, dict):
            completion.failure = Failure("service", f"the reply has no message: {exchange.text!s:.200}")
        elif message.get("refusal") or choice.get("finish_reason") == "content_filter":
            completion.failure = Failure("refusal", str(message.get("refusal") or "stopped by a content filter"))
        else:
            completion.text = _text(message.get("content"))
            completion.was_cut_off = choice.get("finish_reason") == "length"
        return completion

    def error_in(self, reply: dict[str, Any]) -> object:
        """A gateway that fails after it has begun to answer puts the error inside the choice."""
        choice = _first_choice(reply)
        return reply.get("error") or choice.get("error") or choice.get("finish_reason") == "error"


def _refuse_live_web(model: str, config: dict[str, Any]) -> None:
    options = {name: value for name, value in config.items() if name != "response_format"}  # a schema's names are free
    live = [name for name in _names_in(options) if _LIVE_OPTION.search(name)]
    if _LIVE_MODEL.search(model):
        live.append(model)
    if live:
        advice = "Drop it; for search as of the cutoff, pass --source."
        raise InputError(f"{some(live)} can read the live web, which may know the outcome. {advice}", Code.LIVE_WEB)


def _names_in(value: Any) -> list[str]:
    """The keys of an object, and of the objects inside it."""
    names = []
    if isinstance(value, dict):
        for name, item in value.items():
            names += [name, *_names_in(item)]
    return names


def _response_format(schema: dict[str, Any] | None) -> dict[str, Any]:
    if schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "forecast", "strict": True, "schema": schema}}


def _first_choice(reply: dict[str, Any]) -> dict[str, Any]:
    match reply.get("choices"):
        case [dict(choice), *_]:
            return choice
    return {}


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content or "")


def _usage(reply: dict[str, Any]) -> Usage | None:
    usage = reply.get("usage")
    if not isinstance(usage, dict):
        return None
    return Usage(input=_tokens(usage.get("prompt_tokens")), output=_tokens(usage.get("completion_tokens")))


def _tokens(reported: object) -> int:
    """A count that an event could not hold must not cost the answer."""
    return reported if type(reported) is int and 0 <= reported < 2**40 else 0
