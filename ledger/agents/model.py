"""A language model as an agent: its samples, its searches, and the repair of answers that cannot be used."""

import os
from dataclasses import dataclass, field
from math import fsum
from typing import Any

from ledger.agents import prompts
from ledger.agents.openai import ChatCompletions, Completion, Messages
from ledger.agents.options import ModelOptions
from ledger.codes import Code
from ledger.core.fields import AgentPins, Usage
from ledger.core.kinds import KINDS, Kind
from ledger.core.state import Split, State
from ledger.errors import InputError, LedgerError, at_least
from ledger.files.decode import read_bytes, text_of
from ledger.results import Notes
from ledger.running import code
from ledger.running.agent import Agent, Attempt, Failure, Success, Transcript
from ledger.running.briefs import Brief
from ledger.running.predictions import EXTRAS, CheckedPrediction, checked_prediction

REPAIRS = 2
DEFAULT_SEARCHES = 3
_STOPPED = Failure("interrupted", "the run was stopped")


class _GaveUp(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass
class _Conversation:
    """All that was said for one case."""

    kind: Kind
    samples: list[CheckedPrediction] = field(default_factory=list)
    exchanges: list[dict[str, Any]] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    usage: Usage | None = None

    def go_on_from(self, transcript: Transcript) -> None:
        """Use again the samples that an earlier, failed attempt paid for."""
        for kept in transcript.get("samples", []):
            cites = tuple(kept.get("cites", ()))
            self.samples.append(
                CheckedPrediction(kept[self.kind.field], kept.get("confidence"), kept.get("rationale"), cites)
            )
        if self.samples:
            self.models += transcript.get("models", [])

    def add(self, completion: Completion) -> None:
        self.exchanges.append(completion.exchange)
        if completion.model is not None and completion.model not in self.models:
            self.models.append(completion.model)
        if used := completion.usage:
            before = self.usage or Usage(input=0, output=0)
            self.usage = Usage(input=before["input"] + used["input"], output=before["output"] + used["output"])

    def transcript(self) -> Transcript:
        """Older ledgers hold this form too, and `go_on_from` must be able to read theirs."""
        samples = []
        for sample in self.samples:
            kept = {
                self.kind.field: sample.value,
                "confidence": sample.confidence,
                "rationale": sample.rationale,
                "cites": list(sample.cites) or None,
            }
            samples.append({name: value for name, value in kept.items() if value is not None})
        return {"exchanges": list(self.exchanges), "samples": samples}

    def failed(self, failure: Failure) -> Failure:
        return Failure(failure.cause, failure.message, self.transcript() | {"models": list(self.models)}, self.usage)

    def succeeded(self) -> Success:
        prediction = self.samples[0] if len(self.samples) == 1 else _mean_of(self.samples, self.kind)
        prediction.model = ", ".join(self.models) or None
        prediction.usage = self.usage
        return Success(prediction, self.transcript())


class Model(Agent):
    wants_last_transcript = True
    concurrency = 8

    def __init__(self, model: str, config: dict[str, Any] | None, options: ModelOptions, timeout: float) -> None:
        at_least(0, retries=options.retries)
        at_least(1, samples=options.samples)
        at_least(0.001, rate=options.rate)
        self._server = ChatCompletions(model, config or {}, options, timeout)
        self._template = prompts.DEFAULT if options.prompt is None else _read_prompt(os.fspath(options.prompt))
        self._samples = options.samples or 1
        self._searches = 0
        self._under_way: dict[str, _Conversation] = {}
        self._is_closed = False
        self.pins = AgentPins(
            kind="openai",
            name=model,
            sha256=code.digest(self._template.encode()),
            config=config,
            settings={"samples": self._samples},
        )
        self.meta = {"base_url": self._server.address}

    def allow_searches(self, max_searches: int | None) -> int:
        self._searches = DEFAULT_SEARCHES if max_searches is None else max_searches
        return self._searches

    def prepare(self, state: State, split: Split) -> None:
        for kind in split.kinds():
            if self._samples > 1 and not kind.has_mean:
                raise InputError(f"{kind.name} predictions have no mean. Drop --samples.")
        self._server.prepare()

    def add_notes(self, notes: Notes) -> None:
        if "{question}" in self._template and "{evidence}" not in self._template:
            notes.warn("the prompt has {question} but no {evidence}, so the model is shown no documents.")

    def close(self) -> None:
        self._is_closed = True
        self._server.close()

    def unfinished(self) -> dict[str, Failure]:
        under_way = self._under_way.copy()  # worker threads are still changing it
        return {
            case: conversation.failed(_STOPPED) for case, conversation in under_way.items() if conversation.exchanges
        }

    def answer(self, brief: Brief, last_transcript: Transcript | None = None) -> Attempt:
        conversation = _Conversation(KINDS[brief.kind])
        conversation.go_on_from(last_transcript or {})
        self._under_way[brief.id] = conversation
        try:
            while len(conversation.samples) < self._samples:
                conversation.samples.append(self._sample(brief, conversation))
        except _GaveUp as gave_up:
            return conversation.failed(gave_up.failure)
        finally:
            del self._under_way[brief.id]
        return conversation.succeeded()

    def _searches_for(self, sample: int) -> int:
        """A case's searches are shared among its samples, and the first ones get what is left over."""
        each, left_over = divmod(self._searches, self._samples)
        return each + 1 if sample < left_over else each

    def _sample(self, brief: Brief, conversation: _Conversation) -> CheckedPrediction:
        searches = self._searches_for(len(conversation.samples))
        repairs = REPAIRS
        messages = prompts.messages(self._template, brief, searches)
        while True:
            completion = self._ask(brief, messages, conversation, may_search=searches > 0)
            try:
                if completion.was_cut_off:
                    raise ValueError("it was cut off at the token limit")
                reply = prompts.json_in(completion.text)
                query = _take_query(reply)
                if searches == 0 or query is None:
                    return checked_prediction(brief, conversation.kind.from_model(reply, EXTRAS))
                searches -= 1
                response = f"{_search_results(brief, query)}\n\nSearches left: {searches}."
            except ValueError as error:
                if repairs == 0:
                    raise _GaveUp(Failure("invalid", f"no usable answer after {REPAIRS} repairs: {error}")) from None
                repairs -= 1
                response = f"That answer cannot be used: {error}. Reply again, briefly, with the JSON object alone."
            # A new list, since the transcript holds the old one.
            messages = [
                *messages,
                {"role": "assistant", "content": completion.text},
                {"role": "user", "content": response},
            ]

    def _ask(self, brief: Brief, messages: Messages, conversation: _Conversation, *, may_search: bool) -> Completion:
        if self._is_closed:
            raise _GaveUp(_STOPPED)
        completion = self._server.complete(
            messages, prompts.answer_schema(brief, may_search), len(conversation.samples)
        )
        conversation.add(completion)
        if completion.failure:
            raise _GaveUp(completion.failure)
        return completion


def _read_prompt(path: str) -> str:
    template = text_of(read_bytes(path), path, None, Notes()).strip()
    if not template:
        raise InputError(f"the prompt {path} is empty. Write one, or drop --prompt.")
    prompts.refuse_misspelt_slots(template)
    return template


def _take_query(reply: Any) -> str | None:
    """Remove "search" from a reply, and return it if it is a query."""
    if not isinstance(reply, dict):
        return None
    query = reply.pop("search", None)
    return query if isinstance(query, str) and query.strip() else None


def _search_results(brief: Brief, query: str) -> str:
    try:
        return f"Results:\n{prompts.listed(brief.search(query))}"
    except LedgerError as error:
        if error.code not in (Code.SEARCH_FAILED, Code.SEARCH_LIMIT, Code.BAD_INPUT):
            raise _GaveUp(Failure("service", str(error))) from None
        return "That search gave no results."


def _mean_of(samples: list[CheckedPrediction], kind: Kind) -> CheckedPrediction:
    values = [sample.value for sample in samples]
    confidences = [sample.confidence for sample in samples if sample.confidence is not None]
    return CheckedPrediction(
        kind.mean(values),
        samples=tuple(values),
        confidence=fsum(confidences) / len(confidences) if confidences else None,
        rationale="\n\n".join(sample.rationale for sample in samples if sample.rationale) or None,
        cites=tuple(dict.fromkeys(cite for sample in samples for cite in sample.cites)),
    )
