"""A language model as an agent: its samples, its lookups, and the repair of answers that cannot be used.

The model asks for a lookup in its JSON reply, as in {"search": "rain"}, and not by a tool call. --timeout limits each
request, and not the case, unless that runs on an executor.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ledger.agents import prompts
from ledger.agents.base import STOPPED, Agent, Attempt, Failure, Preview, Transcript, Turn, transcript_to_resume
from ledger.agents.briefs import Brief, look_up
from ledger.agents.chat import Chat, Completion, LiveChat, Messages
from ledger.agents.conversation import Conversation, Draft
from ledger.agents.lookups import is_recoverable
from ledger.agents.predictions import EXTRAS, ModelReply, checked_prediction
from ledger.agents.reasoning import without_reasoning
from ledger.agents.replies import is_one_object, reply_in
from ledger.evidence.kinds import LOOKUP_KINDS, SEARCH, Kinds, Lookup
from ledger.evidence.source import pinned_kinds
from ledger.files.decode import decode, read_bytes
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.fields import AgentPins, Usage, digest
from ledger.kernel.state import Split, State
from ledger.providers.exchanges import exchanges_in
from ledger.providers.matching import RecordedReplies
from ledger.providers.usage import list_price
from ledger.results import Notes
from ledger.scoring.kinds import KINDS
from ledger.secrets.redaction import Redactor
from ledger.settings.runs import RunSettings
from ledger.stopping import Stop

REPAIRS = 2
DEFAULT_LOOKUPS = 3
# For an estimate of the cost.
USUAL_REPLY = 300  # tokens. A model that reasons at length costs more than the estimate
_CHARACTERS_A_TOKEN = 4
_ALL_REASONING = (
    "the model reached its token limit before it began to answer. "
    "Raise max_completion_tokens or max_tokens in --config, or lower its reasoning effort, under a new run name"
)
_ONLY_REASONING = (
    "`content` is empty and `{field}` is not, and no answer is taken from reasoning. "
    "Fix the server's chat template or reasoning parser, or switch its thinking off"
)


class ModelAgent(Agent):
    is_model = True
    concurrency = 8

    def __init__(self, model: str, settings: RunSettings, stop: Stop) -> None:
        samples = settings.samples or 1
        self.timeout = settings.time_limit
        self._chat = LiveChat(
            model,
            settings.config or {},
            base_url=settings.base_url,
            timeout=settings.time_limit,
            retries=settings.retries_or_default,
            rate=settings.rate,
            stop=stop,
        )
        self._template = prompts.DEFAULT if settings.prompt is None else _read_prompt(os.fspath(settings.prompt))
        self._sampler = Sampler(self._chat, self._template, samples, kinds=(), lookups=0, stop=stop)
        self.pins = AgentPins(
            kind="openai",
            name=model,
            sha256=digest(self._template.encode()),
            config=settings.config,
            settings={"samples": samples},
        )
        self.meta = {"base_url": self._chat.address}
        self.stored = self._template.encode()

    def allow_searches(self, max_searches: int | None) -> int:
        self._sampler.lookups = DEFAULT_LOOKUPS if max_searches is None else max_searches
        return self._sampler.lookups

    def adopt_pins(self, pinned: AgentPins) -> None:
        self._sampler.kinds = pinned_kinds(pinned)  # as a reproduction will find them

    def prepare(self, state: State, split: Split) -> None:
        for kind in split.kinds():
            if self._sampler.samples > 1 and not kind.has_mean:
                raise InputError(f"{kind.name} predictions have no mean. Drop --samples.")

    def check_settings(self) -> None:
        self._chat.check_settings()

    def connect(self) -> None:
        self._chat.connect()

    def has_price(self) -> bool:
        return self._chat.has_price()

    def add_notes(self, notes: Notes) -> None:
        if "{question}" in self._template and "{evidence}" not in self._template:
            notes.warn("the prompt has {question} but no {evidence}, so the model is shown no documents.")
        if prompts.may_ask_for_percentages(self._template):
            notes.warn("the prompt seems to ask for a percentage, but a bare number is read from 0 to 1: 1 is certain.")

    def close(self) -> None:
        self._chat.close()

    def preview(self, brief: Brief, turn: Turn) -> Preview:
        return self._sampler.preview(brief, turn)

    def list_price(self, characters: int) -> float | None:
        usage = Usage(input=1 + characters // _CHARACTERS_A_TOKEN, output=USUAL_REPLY)
        return list_price(usage, self.pins.name, self._chat.address, self._chat.config)

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        return self._sampler.answer(brief, turn)


@dataclass
class Sampler:
    """Asks a model about a case until there are enough samples. The replies come from a server, or from the record."""

    chat: Chat
    template: str
    samples: int
    kinds: Kinds  # of lookup that the model is offered
    lookups: int  # the most for each case
    stop: Stop
    format: int = formats.NEWEST  # a recorded reply is read as it was then

    def preview(self, brief: Brief, turn: Turn) -> Preview:
        conversation = _conversation(brief, turn.earlier)
        reusable = _unused_replies(turn)
        draft = conversation.draft
        requests = []
        for sample in range(len(conversation.samples), self.samples):
            messages, schema = self._request(brief, draft or Draft(self._lookups_for(sample), REPAIRS), sample)
            if self.chat.reuse(reusable, messages, schema, sample) is None:
                requests.append(messages)
            draft = None
        return Preview(len(requests), requests[0] if requests else None)

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        conversation = _conversation(brief, turn.earlier)
        reusable = _unused_replies(turn)
        deadline = inf if turn.time_limit is None else time.monotonic() + turn.time_limit
        while len(conversation.samples) < self.samples:
            try:
                failure = self._step(brief, conversation, reusable, deadline)
            except KeyboardInterrupt:  # Ctrl-C also reaches the workers of a process pool
                failure = STOPPED
            if failure is not None:
                return conversation.failed(failure)
            turn.keep(conversation.failed(STOPPED))
        return conversation.succeeded()

    def _lookups_for(self, sample: int) -> int:
        """Return a sample's share of the case's lookups. The first samples get the remainder."""
        each, left_over = divmod(self.lookups, self.samples)
        return each + 1 if sample < left_over else each

    def _request(self, brief: Brief, draft: Draft, sample: int) -> tuple[Messages, dict[str, Any] | None]:
        """Return the messages and the answer's schema, for a draft's next request."""
        lookups = self._lookups_for(sample)
        messages = prompts.messages(self.template, brief, self.kinds, lookups) + draft.turns
        offered = self.kinds if draft.searches > 0 else ()
        schema = prompts.answer_schema(self.template, brief, offered=offered, has_looked_up=draft.searches < lookups)
        return messages, schema

    def _step(
        self, brief: Brief, conversation: Conversation, reusable: RecordedReplies, deadline: float
    ) -> Failure | None:
        """Make the lookup that the model asked for, or else send it one request."""
        if self.stop.is_set:
            return STOPPED
        sample = len(conversation.samples)
        if conversation.draft is None:
            conversation.draft = Draft(self._lookups_for(sample), REPAIRS)
        draft = conversation.draft
        if draft.query is not None:
            return _make_lookup(brief, draft, self.kinds)

        messages, schema = self._request(brief, draft, sample)
        completion = self.chat.reuse(reusable, messages, schema, sample)
        if completion is None:
            completion = self.chat.complete(messages, schema, sample, deadline)
        conversation.add(completion)
        failure = completion.failure or _handle_reply(completion, brief, conversation, draft, self.kinds, self.format)
        if failure is not None and (failure.is_lasting or failure.cause in ("invalid", "refusal", Code.LIVE_WEB)):
            conversation.draft = None  # resuming from it would fail in the same way
        return failure


def _conversation(brief: Brief, earlier: Sequence[Transcript]) -> Conversation:
    conversation = Conversation(KINDS[brief.kind])
    conversation.resume_from(transcript_to_resume(earlier))
    return conversation


def _unused_replies(turn: Turn) -> RecordedReplies:
    """Leave out those that the case's earlier attempts took. Each is a sample by now, or was of no use."""
    replies = RecordedReplies(turn.reusable)
    for transcript in turn.earlier if turn.reusable else ():
        for exchange in exchanges_in(transcript):
            if exchange.reused_from is not None:
                replies.take(exchange.path, exchange.request)
    return replies


def _handle_reply(
    completion: Completion, brief: Brief, conversation: Conversation, draft: Draft, kinds: Kinds, format: int
) -> Failure | None:
    """Accept a reply as a sample, or note the lookup that it asks for, or ask for a repair."""
    # A reply that hit the token limit may be whole, and only have trailed off in whitespace.
    is_cut_short = completion.was_cut_off and not is_one_object(completion.text)
    if is_cut_short and (completion.was_all_reasoning or not without_reasoning(completion.text, format)):
        return Failure("invalid", _ALL_REASONING)  # a repair would be bought at the same price, and end the same way
    try:
        if is_cut_short:
            raise ValueError("it was cut off at the token limit, so make it shorter")
        reply = reply_in(completion.text, [kind.name for kind in kinds], format).json
        wanted = _pop_lookup(reply, kinds)
        if wanted is not None and draft.searches > 0:
            draft.add("assistant", completion.text)
            draft.query = wanted.query
            draft.lookup = None if wanted.kind == SEARCH else wanted.kind.name
            draft.source = wanted.source
            return None
        answer = ModelReply(conversation.kind.from_model(reply, EXTRAS))
        conversation.samples.append(checked_prediction(brief, answer))
        conversation.draft = None
    except (ValueError, RecursionError) as error:
        if draft.repairs == 0:
            problem = str(error)
            if completion.reasoning_field and not completion.text.strip():
                problem = _ONLY_REASONING.format(field=completion.reasoning_field)
            return Failure("invalid", f"no usable answer after {REPAIRS} repairs: {problem}")
        draft.repairs -= 1
        draft.add("assistant", completion.text.strip() or "(nothing)")  # some servers refuse an empty message
        draft.add("user", prompts.repair(brief, Redactor.of_environment().excerpt(str(error))))
    return None


def _read_prompt(path: str) -> str:
    template = decode(read_bytes(path), path).strip()
    if not template:
        raise InputError(f"the prompt {path} is empty. Write one, or drop --prompt.")
    prompts.refuse_misspelt_slots(template)
    return template


def _pop_lookup(reply: Any, kinds: Kinds) -> Lookup[Any] | None:
    """Remove the lookups' keys from a reply, and return the first lookup that it asks for."""
    if not isinstance(reply, dict):
        return None
    source = reply.pop("source", None) if any(kind.offers_a_choice for kind in kinds) else None
    wanted = None
    for kind in kinds:
        query = reply.pop(kind.name, None)
        if wanted is None and isinstance(query, str) and query.strip():
            has_chosen = kind.offers_a_choice and isinstance(source, str)
            wanted = Lookup(kind, query, source if has_chosen else None)
    reply.pop(SEARCH.name, None)  # never part of an answer, even where searching is not offered
    return wanted


def _make_lookup(brief: Brief, draft: Draft, kinds: Kinds) -> Failure | None:
    """Make the lookup that the draft is waiting for, and add its result to the conversation."""
    assert draft.query is not None
    kind = LOOKUP_KINDS[draft.lookup or SEARCH.name]
    try:
        result = look_up(brief, Lookup(kind, draft.query, draft.source))
    except LedgerError as error:
        if not is_recoverable(error):
            return Failure("interrupted", str(error))  # the lookup has stopped the run
        result = None
    draft.query = None
    draft.lookup = None
    draft.source = None
    draft.searches -= 1
    draft.add("user", prompts.lookup_reply(kind, result, kinds, left=draft.searches))
    return None
