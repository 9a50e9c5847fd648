"""Making a recorded prediction again, for each kind of agent that allows it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ledger.agents.model import Sampler
from ledger.agents.openai import ChatRequests, RecordedChat
from ledger.core import events as ev
from ledger.core import formats
from ledger.core.bundles import decode_bundle
from ledger.core.state import Case, RunOnSplit
from ledger.errors import InputError
from ledger.running.agent import STOPPED, Attempt, Transcript, Turn
from ledger.running.attempts import transcript_to_go_on_from
from ledger.running.briefs import Brief, brief_of
from ledger.running.limits import Stop
from ledger.running.redact import Redactor
from ledger.running.searches import with_search
from ledger.sandbox import bundles, mounts
from ledger.sandbox.bubblewrap import Sandbox
from ledger.sandbox.entries import entry_of
from ledger.sandbox.gateway.case import CaseEnded
from ledger.sandbox.isolated import Isolated
from ledger.sandbox.record import ReplayedCalls, ReplayedChat, ReplayedSearches, transcript_in
from ledger.verify.replay import Replay


class CannotReproduce(Exception):
    """Its message follows the run's name."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    """What the auditor allows an agent. None of it is ever taken from the ledger."""

    folders: Sequence[Path]
    timeout: float
    max_memory: float | None


class Remade(NamedTuple):
    attempt: Attempt
    model_replies: int


class Remaker(Protocol):
    def remake(self, case: Case) -> Remade:
        """Raises CaseEnded if the agent leaves the record, and ValueError if the record cannot be read."""


class RunRecord:
    """A run's events on one split, by case. It needs a replay with detail."""

    def __init__(self, replay: Replay, run: RunOnSplit) -> None:
        self.replay = replay
        self.run = run
        self._events: dict[str, list[ev.Event]] = {case: [] for case in run.predictions}
        for event in replay.state.history[run.started_at :]:
            data = event["data"]
            is_of_a_case = getattr(data, "run", None) == run.name and getattr(data, "case", None) in self._events
            if is_of_a_case and event["seq"] <= run.predicted_at[data.case]:
                self._events[data.case].append(event)

    def setting(self, *names: str) -> int | None:
        """A count among the pinned settings, which no rule has checked."""
        value: Any = self.run.agent.settings
        for name in names:
            value = value.get(name) if isinstance(value, dict) else None
        return value if type(value) is int else None

    @property
    def can_search(self) -> bool:
        return "search" in (self.run.agent.settings or {})

    def transcripts(self, case: Case) -> list[str | None]:
        """Those of its failures, and last that of its prediction."""
        attempts = [event["data"] for event in self._events[case.id]]
        failed = [data.transcript for data in attempts if isinstance(data, ev.Failed) and data.transcript]
        return [*failed, attempts[-1].transcript]

    def last_start(self, case: Case) -> int:
        """The event with which the command began that predicted it."""
        return max(seq for seq in (self.run.started_at, *self.run.resumed_at) if seq < self.run.predicted_at[case.id])

    def searches(self, case: Case, since: int) -> ReplayedSearches:
        asked = [event for event in self._events[case.id] if isinstance(event["data"], ev.Fetched | ev.Reused)]
        served = self.run.own_searches.get(case.id, [])
        searches = [
            search.data for event, search in zip(asked, served, strict=False) if event["seq"] > since and search.data
        ]
        return ReplayedSearches(self.replay.store, searches)

    def brief(self, case: Case, searches: ReplayedSearches) -> Brief:
        brief = brief_of(self.replay.store, case, self.run.briefed(case))
        return with_search(brief, searches.find, self.setting("search", "most")) if self.can_search else brief


class SandboxedAgain:
    def __init__(self, record: RunRecord, machine: Machine, stack: ExitStack) -> None:
        self._record = record
        agent = record.run.agent
        assert agent.bundle, "the caller has checked"
        stored = record.replay.store.blob(agent.bundle)
        try:
            bundle = decode_bundle(stored)
        except ValueError:
            raise CannotReproduce("has a bundle that cannot be read") from None
        own = bundles.pins_of(bundle, stored, agent.mounts, agent.config)
        if (own.kind, own.name, own.sha256) != (agent.kind, agent.name, agent.sha256):
            raise CannotReproduce("has a bundle that is not the agent that it names")
        if problem := mounts.problem_with(agent.mounts, bundle):
            raise CannotReproduce(f"cannot be run again, since {problem}")
        sandbox = Sandbox(bundle, mounts.stand_ins(agent.mounts, machine.folders), machine.max_memory, stack)
        self._isolated = Isolated(entry_of(bundle), agent.config, sandbox, machine.timeout)
        stack.callback(self._isolated.close)

    def remake(self, case: Case) -> Remade:
        """An attempt's transcript also has the replies that it took from earlier ones, so the last is enough."""
        record = self._record
        transcript = transcript_in(record.replay.store, record.transcripts(case)[-1])
        calls = ReplayedCalls(transcript, record.setting("gateway", "max_calls"))
        brief = record.brief(case, record.searches(case, since=record.last_start(case)))
        try:
            return Remade(self._isolated.attempt(brief, calls, can_search=record.can_search), calls.served)
        except InputError as error:  # a config that no program can be given
            raise ValueError(error.message) from None


class ModelAgain:
    """No code of the operator's runs, so this needs no sandbox."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        run = record.run
        if run.format < formats.MODELS_REPRODUCIBLE:
            raise CannotReproduce("began in format 1, whose requests were worded otherwise")
        stored = record.replay.state.runs[run.name].stored
        if stored is None:
            raise CannotReproduce("does not store its prompt")
        self._template = record.replay.store.blob(stored).decode(errors="replace")
        self._config = run.agent.config or {}
        try:
            ChatRequests(run.agent.name, self._config).check_settings()
        except InputError as error:
            raise CannotReproduce(f"has settings that no run may have: {error.message.partition('. ')[0]}") from None

    def remake(self, case: Case) -> Remade:
        """Each attempt in turn goes on from the last, as it was remade: a recorded sample is never taken on trust."""
        record = self._record
        searches = record.searches(case, since=0)
        *failed, last = [transcript_in(record.replay.store, name) for name in record.transcripts(case)]
        so_far: Transcript = {}
        served = 0
        for recorded in failed:
            calls = ReplayedChat(recorded, self._config)
            so_far = self._what_was_kept(record.brief(case, searches), calls, so_far)
            served += calls.served
            if not transcript_to_go_on_from([recorded]):
                so_far = {}
            if "draft" not in recorded:  # a server's error can end one, and those are not served again
                so_far.pop("draft", None)
        calls = ReplayedChat(last, self._config)
        attempt = self._sampler(calls).answer(record.brief(case, searches), Turn([so_far]))
        return Remade(attempt, served + calls.served)

    def _what_was_kept(self, brief: Brief, calls: ReplayedChat, so_far: Transcript) -> Transcript:
        """Of an attempt that failed, and so may have come to the end of its replies."""
        kept: list[Attempt] = [replace(STOPPED, transcript=so_far)]
        with suppress(CaseEnded):
            kept.append(self._sampler(calls).answer(brief, Turn([so_far], keep=kept.append)))
        plain: Transcript = Redactor({}).value(kept[-1].transcript)
        return plain

    def _sampler(self, calls: ReplayedChat) -> Sampler:
        record = self._record
        chat = RecordedChat(record.run.agent.name, self._config, calls.take)
        samples = max(1, record.setting("samples") or 1)
        return Sampler(chat, self._template, samples, record.setting("search", "most") or 0, Stop())
