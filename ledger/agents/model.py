"""A language model as an agent: its samples, its searches, and the repair of answers that cannot be used."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ledger.agents import prompts
from ledger.agents.base import STOPPED, Agent, Attempt, Failure, Preview, Transcript, Turn, transcript_to_resume
from ledger.agents.briefs import Brief
from ledger.agents.conversation import Conversation, Draft
from ledger.agents.options import ModelOptions
from ledger.agents.predictions import EXTRAS, ModelReply, checked_prediction
from ledger.agents.replies import is_one_object, reply_in, without_reasoning
from ledger.evidence.lookups import is_about_one_search
from ledger.files.decode import decoded, read_bytes
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, whole
from ledger.kernel.fields import AgentPins, digest
from ledger.kernel.state import Split, State
from ledger.providers.openai import ChatCompletions, ChatRequests, Completion
from ledger.results import Notes
from ledger.scoring.kinds import KINDS
from ledger.secrets.redaction import Redactor
from ledger.stopping import Stop

REPAIRS = 2
DEFAULT_SEARCHES = 3
_ALL_REASONING = (
    "the model reached its token limit before it began to answer. "
    "Raise max_completion_tokens or max_tokens in --config, or lower its reasoning effort, under a new run name"
)


class ModelAgent(Agent):
    is_model = True
    concurrency = 8

    def __init__(
        self, model: str, config: dict[str, Any] | None, options: ModelOptions, timeout: float, stop: Stop
    ) -> None:
        samples = whole("samples", options.samples, least=1) or 1
        self.timeout = timeout
        self._server = ChatCompletions(model, config or {}, options, timeout, stop)
        self._template = prompts.DEFAULT if options.prompt is None else _read_prompt(os.fspath(options.prompt))
        self._sampler = Sampler(self._server, self._template, samples, searches=0, stop=stop)
        self.pins = AgentPins(
            kind="openai",
            name=model,
            sha256=digest(self._template.encode()),
            config=config,
            settings={"samples": samples},
        )
        self.meta = {"base_url": self._server.address}
        self.stored = self._template.encode()

    def allow_searches(self, max_searches: int | None) -> int:
        self._sampler.searches = DEFAULT_SEARCHES if max_searches is None else max_searches
        return self._sampler.searches

    def prepare(self, state: State, split: Split) -> None:
        for kind in split.kinds():
            if self._sampler.samples > 1 and not kind.has_mean:
                raise InputError(f"{kind.name} predictions have no mean. Drop --samples.")

    def check_settings(self) -> None:
        self._server.check_settings()

    def connect(self) -> None:
        self._server.connect()

    def has_price(self) -> bool:
        return self._server.has_price()

    def add_notes(self, notes: Notes) -> None:
        if "{question}" in self._template and "{evidence}" not in self._template:
            notes.warn("the prompt has {question} but no {evidence}, so the model is shown no documents.")
        if prompts.may_ask_for_percentages(self._template):
            notes.warn("the prompt seems to ask for a percentage, but a bare number is read from 0 to 1: 1 is certain.")

    def close(self) -> None:
        self._server.close()

    def preview(self, brief: Brief, earlier: Sequence[Transcript]) -> Preview:
        return self._sampler.preview(brief, earlier)

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        return self._sampler.answer(brief, turn)


@dataclass
class Sampler:
    """Asks about a case until it has its samples, whether the replies come from a server or from the record."""

    chat: ChatRequests
    template: str
    samples: int
    searches: int  # for each case
    stop: Stop

    def preview(self, brief: Brief, earlier: Sequence[Transcript]) -> Preview:
        conversation = _conversation(brief, earlier)
        done = len(conversation.samples)
        turns = conversation.draft.turns if conversation.draft else []
        return Preview(self.samples - done, prompts.messages(self.template, brief, self._searches_for(done)) + turns)

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        conversation = _conversation(brief, turn.earlier)
        deadline = inf if turn.time_limit is None else time.monotonic() + turn.time_limit
        while len(conversation.samples) < self.samples:
            try:
                failure = self._take_a_step(brief, conversation, deadline)
            except KeyboardInterrupt:  # Ctrl-C also reaches the workers of a process pool
                failure = STOPPED
            if failure is not None:
                return conversation.failed(failure)
            turn.keep(conversation.failed(STOPPED))
        return conversation.succeeded()

    def _searches_for(self, sample: int) -> int:
        """A case's searches are shared among its samples, and the first ones get what is left over."""
        each, left_over = divmod(self.searches, self.samples)
        return each + 1 if sample < left_over else each

    def _take_a_step(self, brief: Brief, conversation: Conversation, deadline: float) -> Failure | None:
        """Make the search that the model asked for, or else one request."""
        if self.stop.is_set:
            return STOPPED
        sample = len(conversation.samples)
        searches = self._searches_for(sample)
        if conversation.draft is None:
            conversation.draft = Draft(searches, REPAIRS)
        draft = conversation.draft
        if draft.query is not None:
            return _search(brief, draft, draft.query)

        messages = prompts.messages(self.template, brief, searches) + draft.turns
        schema = prompts.answer_schema(
            self.template, brief, may_search=draft.searches > 0, has_searched=draft.searches < searches
        )
        completion = self.chat.complete(messages, schema, sample, deadline)
        conversation.add(completion)
        failure = completion.failure or _take_in(completion, brief, conversation, draft)
        if failure is not None and (failure.is_lasting or failure.cause in ("invalid", "refusal", Code.LIVE_WEB)):
            conversation.draft = None  # going on from it would fail in the same way
        return failure


def _conversation(brief: Brief, earlier: Sequence[Transcript]) -> Conversation:
    conversation = Conversation(KINDS[brief.kind])
    conversation.go_on_from(transcript_to_resume(earlier))
    return conversation


def _take_in(completion: Completion, brief: Brief, conversation: Conversation, draft: Draft) -> Failure | None:
    """A reply is a sample, or asks for a search, or is sent back for repair."""
    is_cut_short = completion.was_cut_off and not is_one_object(completion.text)  # it may have run on in blanks
    if is_cut_short and (completion.was_all_reasoning or not without_reasoning(completion.text)):
        return Failure("invalid", _ALL_REASONING)  # a repair would be bought at the same price, and end the same way
    try:
        if is_cut_short:
            raise ValueError("it was cut off at the token limit, so make it shorter")
        reply = reply_in(completion.text).json
        query = _take_query(reply)
        if query is not None and draft.searches > 0:
            draft.add("assistant", completion.text)
            draft.query = query
            return None
        answer = ModelReply(conversation.kind.from_model(reply, EXTRAS))
        conversation.samples.append(checked_prediction(brief, answer))
        conversation.draft = None
    except (ValueError, RecursionError) as error:
        if draft.repairs == 0:
            return Failure("invalid", f"no usable answer after {REPAIRS} repairs: {error}")
        draft.repairs -= 1
        draft.add("assistant", completion.text.strip() or "(nothing)")  # some servers refuse an empty message
        draft.add("user", prompts.repair(brief, Redactor.of_environment().excerpt(str(error))))
    return None


def _read_prompt(path: str) -> str:
    template = decoded(read_bytes(path), path, None, Notes()).text.strip()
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


def _search(brief: Brief, draft: Draft, query: str) -> Failure | None:
    try:
        results = f"Results:\n{prompts.listed(brief.search(query))}"
    except LedgerError as error:
        if not is_about_one_search(error):
            return Failure("interrupted", str(error))  # the search has stopped the run
        results = "That search gave no results."
    draft.query = None
    draft.searches -= 1
    draft.add("user", f"{results}\n\nSearches left: {draft.searches}.")
    return None
