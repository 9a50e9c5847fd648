"""Opening a training run.

A reward function must be deterministic, since `verify` calls it again for every reward.
"""

from ledger.evidence.source import Sources
from ledger.evidence.sources.choose import open_sources
from ledger.kernel.fields import AgentPins
from ledger.runner.recording import RunRequest
from ledger.runner.training import Training
from ledger.settings.evidence import as_search
from ledger.settings.runs import TrainSettings
from ledger.store.workspace import Workspace
from ledger.study.replay import load_scorers
from ledger.usercode import loading


def train(workspace: Workspace, settings: TrainSettings) -> Training:
    functions = load_scorers(workspace, settings.scorers)
    pinned_reward = None
    if settings.reward is not None and settings.worst_reward is not None:
        found = loading.find(settings.reward)
        pinned_reward = found.pin(settings.worst_reward)
        functions[found.id] = loading.UserScorer(found)
        functions.setdefault(found.in_format_1().id, functions[found.id])  # if the run began then
    search = None if settings.source is None else as_search(settings.source)
    sources = Sources() if search is None else open_sources(search)
    sources.load()
    pins = AgentPins(
        kind="training",
        name="training",
        config=settings.config,
        settings=sources.pins(settings.max_searches) if sources else None,
        reward=pinned_reward,
    )
    request = RunRequest(settings.name, pins, settings.evidence)
    return Training(workspace, request, functions, search, sources, settings.max_searches)
