"""A function or a program as an agent behind the gateway, in the sandbox or not."""

import inspect
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ledger.agents.base import Agent, Attempt, Failure, Turn
from ledger.agents.briefs import Brief
from ledger.agents.program import EnvironmentFilter, ProgramAgent, command_line
from ledger.agents.specs import refuse_a_provider
from ledger.kernel.bundles import Bundle, Packages, encode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.fields import AgentPins, Mount
from ledger.providers import apis, live_web, others
from ledger.providers.apis.allowed import can_be_allowed
from ledger.providers.exchanges import MAX_REPLY
from ledger.providers.http import Http
from ledger.providers.rate_limit import RateLimiter
from ledger.runner.pins import Pinned
from ledger.sandbox import bundles, mounts, packages, system
from ledger.sandbox.bubblewrap import Sandbox, require_tools
from ledger.sandbox.bundles import CollectedBundle
from ledger.sandbox.entry_points import Config, Loaded, Program, PythonWorker, entry_point_of
from ledger.sandbox.gateway.case import CaseEnded
from ledger.sandbox.gateway.forwarding import ForwardedCalls, Forwarding, Upstream
from ledger.sandbox.gateway.guard import CallRules
from ledger.sandbox.gateway.real_date import RealDate
from ledger.sandbox.isolated import Isolated
from ledger.sandbox.requirements import declared_packages
from ledger.sandbox.runtimes import HostRuntime
from ledger.sandbox.system import refuse_readable_ledger
from ledger.scoring import baselines
from ledger.secrets import detection
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor
from ledger.settings.runs import RunSettings
from ledger.stopping import Stop
from ledger.store.workspace import Workspace
from ledger.usercode import loading
from ledger.usercode.loading import UserCode
from ledger.usercode.pinning import Paths, PinnedFiles


@dataclass
class SharedByAgents:
    """What one command finds out only once, however many of its runs ask."""

    trials: dict[str, Failure | Loaded | None] = field(default_factory=dict)
    packages: dict[str, Packages] = field(default_factory=dict)


class _Prepared(NamedTuple):
    isolated: Isolated
    pins: AgentPins
    stored: bytes | None = None
    paths: Sequence[Path] = ()  # of the files in its bundle
    files: PinnedFiles | None = None  # of a program outside the sandbox
    versions: dict[str, str] | None = None  # of this machine's Python and packages, where the sandbox has them


class GatewayAgent(Agent):
    """An agent whose cases each run in a process of their own. A subclass sets `_isolated`, and calls `_pin`."""

    is_model = True
    concurrency = 4
    meta: dict[str, Any]

    def __init__(self, settings: RunSettings, stop: Stop) -> None:
        self.timeout = settings.time_limit
        self._settings = settings
        limiter = RateLimiter(settings.rate, stop=stop)
        self._forwarding = Forwarding(
            upstream=Upstream(),
            http=Http(self.timeout, settings.retries_or_default, limiter, MAX_REPLY),
            rules=_call_rules(settings),
            timeout=self.timeout,
            is_sandboxed=settings.is_sandboxed,
        )
        self.meta = dict(self._forwarding.upstream.addresses)
        self._isolated: Isolated | None = None
        self._secrets: Secrets = {}

    def _pin(self, pins: AgentPins) -> None:
        self.pins = replace(pins, settings={"gateway": self._forwarding.rules.pins()})

    def _trial(self, shared: SharedByAgents) -> Failure | Loaded | None:
        """A trial takes seconds where the agent imports an SDK, and the runs of a matrix differ in their config."""
        assert self._isolated is not None
        settings = self._settings
        can_search = settings.source is not None
        code = replace(self.pins, config=None, settings=None)
        tried = repr((settings.agent, code, settings.pass_env, can_search, settings.memory))
        if tried not in shared.trials:
            shared.trials[tried] = self._isolated.trial(can_search=can_search)
        return shared.trials[tried]

    def secrets(self) -> Secrets:
        return self._secrets

    def connect(self) -> None:
        self._forwarding.http.prepare()

    def has_price(self) -> bool:
        """Its models are not known yet. The first reply that has no price stops the run."""
        return True

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        real_date = RealDate(brief.cutoff)
        calls = ForwardedCalls(self._forwarding, turn, self._secrets, real_date)
        return calls.completed(self._attempt(real_date.watched(brief), calls, turn))

    def _attempt(self, brief: Brief, calls: ForwardedCalls, turn: Turn) -> Attempt:
        assert self._isolated is not None
        try:
            return self._isolated.attempt(brief, calls, turn.memory)
        except CaseEnded as ended:
            return ended.failure

    def close(self) -> None:
        if self._isolated is not None:
            self._isolated.close()
        self._forwarding.http.close()


class OwnAgent(GatewayAgent):
    """The operator's own function or program, from the files on this machine."""

    _isolated: Isolated

    def __init__(
        self,
        settings: RunSettings,
        workspace: Workspace,
        stop: Stop,
        run_resources: ExitStack,
        *,
        earlier: Pinned | None,
        shared: SharedByAgents,
    ) -> None:
        """`earlier` is what the run pinned, if it has already started."""
        super().__init__(settings, stop)
        target = command_or_code(settings.agent)
        if settings.sandbox:
            prepared = _prepare_in_sandbox(target, settings, workspace, run_resources, earlier, shared)
            self.meta["packages"] = prepared.versions
        else:
            prepared = _prepare_on_host(target, settings, workspace, self._forwarding.upstream)
        self._isolated = prepared.isolated
        self._pin(prepared.pins)
        self.stored = prepared.stored
        self.paths = prepared.paths
        if prepared.files is not None:
            self.pin_files(prepared.files)

        loaded = self._trial(shared) if settings.sandbox or isinstance(target, UserCode) else None
        if isinstance(loaded, Failure):
            raise refusal_after_trial(loaded)
        self.ignores_config = loaded is not None and loaded.ignores_config
        if loaded is not None and isinstance(target, UserCode) and not settings.sandbox:
            self.pins = replace(self.pins, name=loaded.name)  # with the arguments of a `partial`
            is_imported = target.module is not None
            self.pin_files(
                PinnedFiles(Path(target.file), loaded.modules, settings.include, reads_main_anew=is_imported)
            )
            self._secrets = dict(loaded.secrets)
        self._secrets |= Agent.secrets(self)

    def allow_searches(self, max_searches: int | None) -> int | None:
        return max_searches

    def adopt_pins(self, pinned: AgentPins) -> None:
        self._isolated.config = pinned.config  # as a reproduction will give it


def refusal_after_trial(failure: Failure) -> InputError:
    return InputError(Redactor(detection.within_reach()).message(failure.message.rstrip(".")) + ".")


def _call_rules(settings: RunSettings) -> CallRules:
    for name in settings.allow_field:
        if not can_be_allowed(name):
            problem = f'the field "{name}" can reach the live web or what the record lacks, so it cannot be allowed.'
            raise InputError(f"{problem} {live_web.ADVICE}", Code.LIVE_WEB)
    return CallRules(settings.max_calls, settings.allow_field, settings.allow_model)


def command_or_code(agent: Any) -> str | UserCode:
    """Return a program's command line, or a function in a form that another process can load."""
    if not isinstance(agent, str):
        return _importable(agent)
    prefix, _, rest = agent.partition(":")
    if prefix == "cmd" and rest.strip():
        return rest
    if prefix in ("openai", "cmd", *baselines.KINDS):
        raise InputError(
            "the gateway and the sandbox are for FILE.py:FUNCTION, MODULE:FUNCTION and cmd:COMMAND agents. "
            "Drop the option: an openai: agent or a baseline can be reproduced as it is."
        )
    refuse_a_provider(agent)
    return loading.find(agent)


def _importable(function: Any) -> UserCode:
    module = inspect.getmodule(function)
    name = getattr(function, "__qualname__", "")
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not function:
        raise InputError(
            "each case runs in a new process, which must import the agent. "
            "Define it at the top level of a file other than the one that is being run, and pass FILE.py:FUNCTION."
        )
    return loading.find(f"{module.__name__ if module.__package__ else module.__file__}:{name}")


def _prepare_on_host(
    target: str | UserCode, settings: RunSettings, workspace: Workspace, upstream: Upstream
) -> _Prepared:
    timeout = settings.time_limit
    keys = Redactor(upstream.secrets)
    environment = {}
    for name, value in EnvironmentFilter(workspace, settings.pass_env).environment().items():
        is_for_sdk = any(name.startswith(server.variable_prefixes) for server in apis.SERVERS)
        may_bypass_gateway = (is_for_sdk or others.is_key_variable(name)) and name not in settings.pass_env
        if not may_bypass_gateway and not keys.has_secret(value):
            environment[name] = value
    if isinstance(target, str):
        command = ProgramAgent(target, settings, workspace)
        runtime = HostRuntime(environment, None, command.links, has_memory=settings.memory)
        isolated = Isolated(Program(command.words), settings.config, runtime, timeout)
        return _Prepared(isolated, command.pins, files=command.files)
    # It can import what this process can, and starts in the same folder, as it would without the gateway.
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    runtime = HostRuntime(environment, os.getcwd(), {}, has_memory=settings.memory)
    isolated = Isolated(PythonWorker(target, is_sandboxed=False), settings.config, runtime, timeout)
    return _Prepared(
        isolated, AgentPins(kind="python", name=target.label, sha256=target.sha256, config=settings.config)
    )


def _prepare_in_sandbox(
    target: str | UserCode,
    settings: RunSettings,
    workspace: Workspace,
    stack: ExitStack,
    earlier: Pinned | None,
    shared: SharedByAgents,
) -> _Prepared:
    places = sandbox_folders(settings, workspace, earlier)
    collected = collect(target, settings.include, places)
    own_packages = _packages_for(collected.bundle, settings, earlier, shared)
    bundle = collected.bundle.model_copy(update={"packages": own_packages})
    mounted = mounts.mounts_for(places, collected.root, bundle)
    isolated = isolated_in_sandbox(bundle, mounted, settings.config, settings, stack)
    stored = encode_bundle(bundle)
    pins = bundles.pins_of(bundle, stored, list(mounted), settings.config)
    versions = system.versions(has_own_packages=own_packages is not None)
    return _Prepared(isolated, pins, stored, collected.paths, versions=versions)


def sandbox_folders(settings: RunSettings, workspace: Workspace, earlier: Pinned | None) -> dict[Path, Path]:
    """Check that a sandbox can hide the ledger. Return the place in it of each folder that is to be mounted."""
    require_tools()
    refuse_readable_ledger(workspace)
    recorded = earlier.agent.mounts if earlier else ()
    return {folder: mounts.place_of(folder, recorded) for folder in mounts.checked_folders(settings.mount, workspace)}


def collect(target: str | UserCode, include: Paths, places: dict[Path, Path]) -> CollectedBundle:
    if isinstance(target, UserCode):
        return bundles.bundle_of_a_function(target, include)
    advice = " The sandbox has the system's programs and this Python's: pass another's folder with --mount."
    command = command_line(target, system.search_path([str(folder) for folder in places]), advice)
    return bundles.bundle_of_a_program(command, include, places)


def _packages_for(
    bundle: Bundle, settings: RunSettings, earlier: Pinned | None, shared: SharedByAgents
) -> Packages | None:
    """A run keeps the versions that it began with, whatever the index has gained since."""
    began_with = earlier.bundle if earlier else None
    if began_with == bundle and settings.requirements is None:  # it had none, as every bundle of format 2
        return None
    declared = declared_packages(bundle, settings.requirements)
    if declared is None:
        return None
    if began_with is not None and began_with.packages is not None and began_with.packages.declared == declared:
        return began_with.packages
    asked = repr((declared, bundle.is_a_function))
    if asked not in shared.packages:
        shared.packages[asked] = packages.pin(declared, shares_our_process=bundle.is_a_function)
    return shared.packages[asked]


def isolated_in_sandbox(
    bundle: Bundle, mounted: dict[Mount, Path], config: Config, settings: RunSettings, stack: ExitStack
) -> Isolated:
    installed = None if bundle.packages is None else packages.install(bundle.packages.pins)
    sandbox = Sandbox(bundle, mounted, settings.max_memory, stack, installed, has_memory=settings.memory)
    return Isolated(entry_point_of(bundle), config, sandbox, settings.time_limit)
