"""Answering a run's model requests from the record of other runs, so that no reply is bought twice.

A request is answered only from the same case, and each reply only once. The reply is copied into the new run's
transcript, so that run reproduces by itself.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ledger.kernel import events as ev
from ledger.kernel.errors import InputError
from ledger.kernel.log.reader import Store
from ledger.kernel.state import Run, RunOnSplit, State
from ledger.providers.exchanges import RecordedExchange, exchanges_in, parse_transcript
from ledger.providers.matching import request_key
from ledger.results import Notes
from ledger.verdict.names import run_named


def records_model_calls(run: Run) -> bool:
    return run.agent.kind == "openai" or "gateway" in (run.agent.settings or {})


def named_runs(state: State, names: Sequence[str]) -> list[Run]:
    """Return the runs that the user named, each with its later versions, the latest first."""
    found = []
    for name in names:
        run = run_named(state, name)
        versions = [run] if run.version_of is not None else run.versions
        recording = [each for each in reversed(versions) if records_model_calls(each)]
        if not recording:
            raise InputError(f'run "{name}" has no record of its model calls, so there is nothing to reuse. Drop it.')
        found += recording
    return found


def sources_for(state: State, run: RunOnSplit, names: Sequence[str], notes: Notes) -> list[RunOnSplit]:
    """Return the runs on this split whose replies it may take: its other versions, and then those that are named."""
    named = named_runs(state, names)
    versions = [each for each in reversed(state.runs[run.name].versions) if records_model_calls(each)]
    sources = []
    for other in dict.fromkeys([*versions, *named]):
        source = other.splits.get(run.split.name)
        if source is None or source is run:
            continue
        if source.browsed_at:
            notes.warn(f'the replies of "{other.name}" are not reused, since its model read the live web.')
        elif run.mode == "blind" and source.mode != "blind":
            notes.warn(f'the replies of "{other.name}" are not reused, since it is unblinded and this run is blind.')
        elif other not in named and not source.servers <= run.servers:
            notes.info(f'The replies of "{other.name}" came from another server. To reuse them, pass --reuse.')
        else:
            sources.append(source)
    if named and not any(run.split.name in other.splits for other in named):
        notes.info(f'There is nothing to reuse on "{run.split.name}".')
    return sources


class ReusableReplies:
    """Finds what some runs were told about a case. The state must have detail, and those runs' answers."""

    def __init__(self, store: Store, state: State, sources: Sequence[RunOnSplit]) -> None:
        self._store = store
        self._runs = [source.name for source in sources]
        self._transcripts: dict[tuple[str, str], list[str]] = defaultdict(list)  # by run and case, the latest first
        for event in reversed(state.history if sources else []):
            data = event["data"]
            if isinstance(data, ev.Committed | ev.Failed) and data.run in self._runs and data.transcript:
                self._transcripts[data.run, data.case].append(data.transcript)

    def of_case(self, case: str) -> list[RecordedExchange]:
        """One reply can be in several transcripts, as it was reused. It counts as often as any one of them has it."""
        found = []
        taken: Counter[tuple[bytes, str | None]] = Counter()
        for run in self._runs:
            for name in self._transcripts.get((run, case), []):
                seen: Counter[tuple[bytes, str | None]] = Counter()
                for exchange in self._answers_in(name):
                    key = request_key(exchange.path, exchange.request), exchange.response
                    seen[key] += 1
                    if seen[key] > taken[key]:
                        found.append(replace(exchange, reused_from=run))
                taken |= seen
        return found

    def _answers_in(self, transcript: str) -> list[RecordedExchange]:
        try:
            exchanges = list(exchanges_in(parse_transcript(self._store.blob(transcript))))
        except ValueError:  # an agent that made no call may have put anything under that name
            return []
        answers = [exchange for exchange in exchanges if exchange.has_answer and not exchange.redacted]
        return sorted(answers, key=lambda exchange: exchange.call or 0)
