"""Opening a training run."""

from collections.abc import Sequence
from typing import Any

from ledger.evidence.options import Search
from ledger.evidence.sources import choose as sources
from ledger.kernel.errors import InputError, at_least
from ledger.kernel.fields import AgentPins
from ledger.runner import recording
from ledger.runner.recording import RunRequest
from ledger.runner.training import Training
from ledger.store.workspace import Workspace
from ledger.study.verify import load_scorers
from ledger.usercode import loading


def train(
    workspace: Workspace,
    name: str,
    *,
    config: dict[str, Any] | None,
    evidence: str,
    source: Search | str | None,
    max_searches: int | None,
    reward: loading.Spec | None,
    worst_reward: float | None,
    scorers: Sequence[loading.Spec],
) -> Training:
    at_least(0, max_searches=max_searches)
    if max_searches is not None and source is None:
        raise InputError("max_searches needs somewhere to search. Pass a source.")
    functions = load_scorers(workspace, scorers)
    pinned_reward = None
    if reward is not None and worst_reward is not None:
        found = loading.find(reward)
        pinned_reward = found.pin(worst_reward)
        functions[found.id] = loading.UserScorer(found)
        functions.setdefault(found.in_format_1().id, functions[found.id])  # if the run began then
    elif reward is not None or worst_reward is not None:
        raise InputError("a reward function needs its worst value. Pass both reward and worst_reward.")
    searching = None
    if source is not None:
        searching = sources.searching(source)
        searching.source.load()
    pins = AgentPins(
        kind="training",
        name="training",
        config=recording.pinned_config(config),
        settings=searching.pins(max_searches) if searching else None,
        reward=pinned_reward,
    )
    return Training(workspace, RunRequest(name, pins, evidence), functions, searching, max_searches)
