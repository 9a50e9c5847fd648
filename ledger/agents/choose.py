"""From an agent's SPEC to the agent."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ledger.agents.baselines import BaseRate, Column, Mean, Uniform
from ledger.agents.command import Command
from ledger.agents.options import AgentSpec, given_flags
from ledger.agents.python import Function
from ledger.core import baselines
from ledger.errors import InputError
from ledger.running import code
from ledger.running.agent import Agent
from ledger.running.fresh_modules import load_afresh
from ledger.running.imports import importing_from
from ledger.running.limits import Stop
from ledger.running.pinned_files import PinnedFiles
from ledger.writer.workspace import Workspace


def agent_for(
    spec: AgentSpec, config: dict[str, Any] | None, workspace: Workspace, stop: Stop, for_the_run: ExitStack
) -> Agent:
    """What the agent needs for as long as it runs is entered into `for_the_run`."""
    timeout = spec.time_limit()
    text = spec.agent if isinstance(spec.agent, str) else ""
    prefix, _, rest = text.partition(":")
    is_a_program = prefix == "cmd"
    has_files = prefix not in ("openai", *baselines.KINDS)
    if spec.pass_env and not is_a_program:
        raise InputError("--pass-env is only for cmd: and --gateway agents. Others have every variable. Drop it.")
    if spec.include and not has_files:
        raise InputError(f"--include is for a function or a program, and {text} reads no file. Drop it.")
    if prefix == "openai" and rest:
        from ledger.agents.model import Model  # httpx is slow to load

        return Model(rest, config, spec.for_model, timeout, stop)
    if flags := given_flags(spec.for_model):
        also = ", and those behind the gateway" if flags[0] in ("--retries", "--rate") else ""
        raise InputError(f"{flags[0]} is only for openai:MODEL agents{also}. Drop it.")

    if text == baselines.UNIFORM:
        return Uniform(config)
    if text == baselines.BASE_RATE:
        return BaseRate(config)
    if prefix == baselines.COLUMN and rest:
        return Column(rest, config)
    if prefix == baselines.MEAN and rest:
        return Mean(rest, config)
    if is_a_program and rest.strip():
        return Command(rest, config, spec, workspace)
    if not isinstance(spec.agent, str) or (rest and not is_a_program):
        found = code.find(spec.agent)
        for_the_run.enter_context(importing_from(found.folder))  # threads that it starts may import too
        modules = load_afresh(found)
        function = Function(found, config, timeout)
        function.pin_files(PinnedFiles(Path(found.file), modules.values(), spec.include, reads_main_anew=False))
        return function
    raise InputError(
        f'"{text}" is not an agent. Use FILE.py:FUNCTION, MODULE:FUNCTION, cmd:COMMAND, openai:MODEL, '
        "uniform, base-rate, column:NAME or mean:RUN,RUN."
    )
