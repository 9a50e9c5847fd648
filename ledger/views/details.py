"""Details that a replay's state does not keep. Their events are read again, a few at a time."""

from collections.abc import Iterator, Sequence

from ledger.kernel import events as ev
from ledger.kernel.fields import Usage
from ledger.kernel.log.reader import CHUNK
from ledger.kernel.replay import Replay
from ledger.kernel.state import RunOnSplit
from ledger.providers.usage import total_usage


def events_as_listed(replay: Replay, seqs: Sequence[int]) -> Iterator[ev.Event]:
    """Yield these events in the order of the list, which need not be sorted."""
    for at in range(0, len(seqs), CHUNK):
        chunk = seqs[at : at + CHUNK]
        events = {event["seq"]: event for event in replay.events_at(chunk)}
        for seq in chunk:
            yield events[seq]


def reasons_at(replay: Replay, seqs: Sequence[int]) -> dict[int, str]:
    """Return the reasons given for these voids and corrections, by event number."""
    return {event["seq"]: event["data"].reason for event in replay.events_at(seqs)}


def annotated_attempts(replay: Replay, run: RunOnSplit) -> Iterator[ev.Event]:
    """Yield a run's failures and predictions in order. If all are bare forecasts, which the state has, skip those."""
    predictions = run.predicted_at.values() if run.is_annotated else ()
    return replay.events_at([*run.other_attempts, *predictions])


def spent_by(replay: Replay, run: RunOnSplit) -> Usage:
    """Return a run's total usage, failures included. It has no cost if the cost of any answer is unknown."""
    usages: list[Usage | None] = []
    paid_for = set()
    for event in annotated_attempts(replay, run):
        data = event["data"]
        if data.usage is not None:
            usages.append(data.usage)
            paid_for.add(data.case)
    if not paid_for >= run.predictions.keys():
        usages.append(None)
    return total_usage(usages) or Usage(input=0, output=0)
