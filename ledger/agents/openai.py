"""A language model behind any OpenAI-compatible chat completions server."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from math import fsum
from typing import Any, Self

from ledger.agents import prompts
from ledger.core import events as ev
from ledger.core import values
from ledger.core.state import Split, State
from ledger.errors import InputError, LedgerError, some
from ledger.files.decode import read_bytes, text_of
from ledger.net.http import Http, bearer, checked_url
from ledger.workflow import code, redact
from ledger.workflow.briefs import EXTRAS, Brief, answer_fields
from ledger.workflow.runner import Agent, Answer, failure
from ledger.workflow.sources import Meter

DEFAULT_URL = "https://api.openai.com/v1"
_STOPPED = "interrupted", "the run was stopped"
REPAIRS = 2
_LIVE_MODEL = re.compile(r":online|(^|[-/])search(-|$)|deep-research|(^|/)sonar|^groq/compound", re.IGNORECASE)
_LIVE_OPTION = re.compile(r"^(plugins|tools|functions|models|data_sources)$|search|^web|grounding", re.IGNORECASE)
_OURS = {"model", "messages", "stream", "n"}


@cache
def _http(process: int, timeout: float, retries: int, rate: float | None) -> Http:
    """Shared by a process's cases, and never pickled."""
    return Http(timeout, retries, Meter(rate))


def _names(value: Any) -> list[str]:
    return [n for name, item in value.items() for n in (name, *_names(item))] if isinstance(value, dict) else []


class _Failed(Exception):
    """Its arguments are the cause and the message."""


@dataclass
class _Talk:
    """All that was said for one case."""

    samples: list[dict[str, Any]]
    exchanges: list[dict[str, Any]] = field(default_factory=list)
    usage: dict[str, int] = field(default_factory=dict)
    models: dict[str, None] = field(default_factory=dict)

    def transcript(self) -> dict[str, Any]:
        return {"exchanges": list(self.exchanges), "samples": list(self.samples)}

    def failed(self, cause: str, message: str) -> Answer:
        return failure(
            cause, message, self.transcript() | {"models": list(self.models)}, usage=dict(self.usage) or None
        )


class Model(Agent):
    can_search = keeps_work = True
    concurrency = 8

    def __init__(self, model: str, config: dict[str, Any] | None, prompt: Any, samples: int, searches: int) -> None:
        self._model, self._config, self._samples, self._searches = model, config or {}, samples, searches
        options = {name: value for name, value in self._config.items() if name != "response_format"}
        if live := [*filter(_LIVE_OPTION.search, _names(options)), *filter(_LIVE_MODEL.search, [model])]:
            advice = "Drop it; for search as of the cutoff, pass --source."
            raise InputError(f"{some(live)} can read the live web, which may know the outcome. {advice}", "live-web")
        if ours := self._config.keys() & _OURS:
            raise InputError(f"the config cannot set {some(ours)}. Use --prompt and --samples.")
        self._template = prompts.DEFAULT
        if prompt is not None:
            self._template = text_of(read_bytes(os.fspath(prompt)), os.fspath(prompt), None, []).strip()
            if not self._template:
                raise InputError(f"the prompt {prompt} is empty. Write one, or drop --prompt.")
        self.warnings = prompts.check(self._template)
        self._under_way: dict[str, _Talk] = {}
        self._closed = False
        digest = code.digest(self._template.encode())
        self.pins = ev.Agent(kind="openai", name=model, sha256=digest, config=config, settings={"samples": samples})

    def served(self, url: str | None, timeout: float, retries: int, rate: float | None) -> Self:
        self._url = checked_url(url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL)
        self._connection = timeout, retries, rate
        self.meta = {"base_url": redact.address(self._url)}
        return self

    def _headers(self) -> dict[str, str]:
        return bearer("OPENAI_API_KEY", required=self._url == DEFAULT_URL)

    def prepare(self, state: State, split: Split) -> bool:
        if self._samples > 1 and "custom" in split.kinds():
            raise InputError("custom predictions have no mean. Drop --samples.")
        self._headers()
        self._http()
        return True

    def _http(self) -> Http:
        return _http(os.getpid(), *self._connection)

    def close(self) -> None:
        self._closed = True
        self._http().close()

    def unfinished(self) -> dict[str, Answer]:
        talks = self._under_way.copy().items()
        return {name: talk.failed(*_STOPPED) for name, talk in talks if talk.exchanges}

    def answer(self, brief: Brief, earlier: Any = None) -> Answer:
        """Samples that an earlier, failed attempt paid for are used again."""
        samples = list((earlier or {}).get("samples", []))
        talk = self._under_way[brief.id] = _Talk(samples)
        talk.models = dict.fromkeys((earlier or {}).get("models", []) if samples else [])
        try:
            while len(samples) < self._samples:
                samples.append(self._sample(brief, talk, len(samples)))
        except _Failed as failed:
            return talk.failed(*failed.args)
        finally:
            del self._under_way[brief.id]
        fields = _combined(samples, values.FIELD_OF[brief.kind]) if len(samples) > 1 else samples[0]
        return Answer(
            fields | {"model": ", ".join(talk.models) or None, "usage": talk.usage or None}, talk.transcript()
        )

    def _sample(self, brief: Brief, talk: _Talk, number: int) -> dict[str, Any]:
        searches, repairs = self._searches // self._samples + (number < self._searches % self._samples), REPAIRS
        messages = prompts.messages(self._template, brief, searches)
        while True:
            text, cut_off = self._ask(brief, messages, talk, number, searches > 0)
            try:
                if cut_off:
                    raise ValueError("it was cut off at the token limit")
                reply = prompts.json_in(text)
                query = reply.pop("search", None) if isinstance(reply, dict) else None
                if not (searches and isinstance(query, str) and query.strip()):
                    return answer_fields(brief, _wrapped(reply) if brief.kind == "custom" else reply)
                searches -= 1
                response = f"{_results(brief, query)}\n\nSearches left: {searches}."
            except ValueError as error:
                if not repairs:
                    raise _Failed("invalid", f"no usable answer after {REPAIRS} repairs: {error}") from None
                repairs -= 1
                response = f"That answer cannot be used: {error}. Reply again, briefly, with the JSON object alone."
            messages = [*messages, {"role": "assistant", "content": text}, {"role": "user", "content": response}]

    def _ask(self, brief: Brief, messages: Any, talk: _Talk, number: int, may_search: bool) -> tuple[str, bool]:
        if self._closed:
            raise _Failed(*_STOPPED)
        body = {
            "model": self._model,
            "messages": messages,
            "response_format": prompts.response_format(brief, may_search),
        }
        body = {name: value for name, value in (body | self._config).items() if value is not None}
        if isinstance(body.get("seed"), int):
            body["seed"] += number  # or every sample would be the same
        exchange = self._http().post_json(f"{self._url}/chat/completions", body, self._headers(), "choices")
        talk.exchanges.append({"request": body, "status": exchange.status, "response": exchange.text})
        reply = exchange.json if isinstance(exchange.json, dict) else {}
        for ours, theirs in (("input", "prompt_tokens"), ("output", "completion_tokens")):
            if isinstance(usage := reply.get("usage"), dict):
                used = usage.get(theirs)
                talk.usage[ours] = talk.usage.get(ours, 0) + (used if type(used) is int and 0 <= used < 2**40 else 0)
        if exchange.cause:
            raise _Failed(exchange.cause, exchange.problem)
        if isinstance(reply.get("model"), str):
            talk.models[reply["model"]] = None
        match reply.get("choices"):
            case [{"message": dict(message), **choice}, *_]:
                if message.get("refusal") or choice.get("finish_reason") == "content_filter":
                    raise _Failed("refusal", str(message.get("refusal") or "stopped by a content filter"))
                content = message.get("content")
                if isinstance(content, list):
                    content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
                return str(content or ""), choice.get("finish_reason") == "length"
        raise _Failed("service", f"the reply has no message: {exchange.text!s:.200}")


def _wrapped(reply: Any) -> dict[str, Any]:
    """Any JSON is a custom prediction, so the key that was asked for is all that tells an answer from a ramble."""
    if not isinstance(reply, dict) or "prediction" not in reply:
        raise ValueError('it has no "prediction"')
    return {name: value for name, value in reply.items() if name == "prediction" or name in EXTRAS}


def _results(brief: Brief, query: str) -> str:
    try:
        return f"Results:\n{prompts.listed(brief.search(query))}"
    except LedgerError as error:
        if error.code not in ("search-failed", "search-limit", "bad-input"):
            raise _Failed("service", str(error)) from None
        return "That search gave no results."


def _combined(samples: list[dict[str, Any]], name: str) -> dict[str, Any]:
    confidences = [sample["confidence"] for sample in samples if "confidence" in sample]
    return {
        name: values.mean_prediction([sample[name] for sample in samples]),
        "samples": [sample[name] for sample in samples],
        "confidence": fsum(confidences) / len(confidences) if confidences else None,
        "rationale": "\n\n".join(sample["rationale"] for sample in samples if "rationale" in sample) or None,
        "cites": list(dict.fromkeys(cite for sample in samples for cite in sample.get("cites", ()))) or None,
    }
