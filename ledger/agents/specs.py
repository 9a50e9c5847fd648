"""From an agent's SPEC to the agent."""

from contextlib import ExitStack
from pathlib import Path

from ledger.agents.base import Agent
from ledger.agents.baselines import BaseRate, Column, Mean, Uniform
from ledger.agents.function import FunctionAgent
from ledger.agents.program import ProgramAgent
from ledger.kernel.errors import InputError
from ledger.providers.others import COMPATIBLE_URLS
from ledger.scoring import baselines
from ledger.settings.runs import RunSettings
from ledger.stopping import Stop
from ledger.store.workspace import Workspace
from ledger.usercode import loading
from ledger.usercode.loading import importing_from
from ledger.usercode.pinning import PinnedFiles
from ledger.usercode.reloading import load_fresh


def refuse_a_provider(spec: str) -> None:
    """Say how to call the model, if the SPEC names one as in `anthropic:MODEL`. It would be taken for a module."""
    provider, _, model = spec.partition(":")
    may_be_a_function = model.isidentifier() and provider != "anthropic"  # as in the user's own gemini.py
    if model and provider in COMPATIBLE_URLS and not may_be_a_function:
        raise InputError(
            f"there is no {provider}: agent. Pass --agent openai:{model} --base-url {COMPATIBLE_URLS[provider]}, "
            "with that provider's key in OPENAI_API_KEY. Or write a function on an SDK, and run it with --gateway."
        )


def agent_for(settings: RunSettings, workspace: Workspace, stop: Stop, for_the_run: ExitStack) -> Agent:
    """Make the agent that the settings name. What it needs for as long as it runs is entered into `for_the_run`."""
    config = settings.config
    text = settings.agent if isinstance(settings.agent, str) else ""
    prefix, _, rest = text.partition(":")
    is_a_program = prefix == "cmd"
    has_files = prefix not in ("openai", *baselines.KINDS)
    if settings.include and not has_files:
        raise InputError(f"--include is for a function or a program, and {text} reads no file. Drop it.")
    if prefix == "openai" and rest:
        from ledger.agents.model import ModelAgent  # httpx is slow to load

        return ModelAgent(rest, settings, stop)
    if text == baselines.UNIFORM:
        return Uniform(config)
    if text == baselines.BASE_RATE:
        return BaseRate(config)
    if prefix == baselines.COLUMN and rest:
        return Column(rest, config)
    if prefix == baselines.MEAN and rest:
        return Mean(rest, config)
    if is_a_program and rest.strip():
        return ProgramAgent(rest, settings, workspace)
    refuse_a_provider(text)
    if not isinstance(settings.agent, str) or (rest and not is_a_program):
        found = loading.find(settings.agent)
        for_the_run.enter_context(importing_from(found.folder))  # threads that it starts may import too
        modules = load_fresh(found)
        function = FunctionAgent(found, config, settings.time_limit)
        function.pin_files(PinnedFiles(Path(found.file), modules.values(), settings.include, reads_main_anew=False))
        return function
    raise InputError(
        f'"{text}" is not an agent. Use FILE.py:FUNCTION, MODULE:FUNCTION, cmd:COMMAND, bundle:FILE, openai:MODEL, '
        "uniform, base-rate, column:NAME or mean:RUN,RUN."
    )
