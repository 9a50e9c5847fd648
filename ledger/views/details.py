"""What a replay's state does not keep of its events. They are read again for it, and few are held at once."""

from collections.abc import Iterator, Sequence

from ledger.kernel import events as ev
from ledger.kernel.fields import Usage
from ledger.kernel.log.reader import CHUNK
from ledger.kernel.replay import Replay
from ledger.kernel.state import RunOnSplit
from ledger.providers.usage import total_usage


def events_as_listed(replay: Replay, seqs: Sequence[int]) -> Iterator[ev.Event]:
    """In the order of the list, whatever that is."""
    for at in range(0, len(seqs), CHUNK):
        chunk = seqs[at : at + CHUNK]
        events = {event["seq"]: event for event in replay.events_at(chunk)}
        for seq in chunk:
            yield events[seq]


def reasons_at(replay: Replay, seqs: Sequence[int]) -> dict[int, str]:
    """Of these voids and corrections, by event."""
    return {event["seq"]: event["data"].reason for event in replay.events_at(seqs)}


def annotated_attempts(replay: Replay, run: RunOnSplit) -> Iterator[ev.Event]:
    """Its failures and its predictions, in their order. Bare forecasts are left out, since the state has those."""
    predictions = run.predicted_at.values() if run.is_annotated else ()
    return replay.events_at([*run.other_attempts, *predictions])


def spent_by(replay: Replay, run: RunOnSplit) -> Usage:
    """Failures included. A run has no cost if that of any of its answers is unknown."""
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
