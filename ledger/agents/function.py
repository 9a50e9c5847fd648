"""A Python function as an agent, sync or async."""

import inspect
import os
import threading
import traceback
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import cache
from typing import TYPE_CHECKING, Any

from ledger.agents.answers import attempt_with
from ledger.agents.base import Agent, Attempt, Cause, Failure, Turn
from ledger.agents.briefs import Brief
from ledger.kernel.errors import InputError
from ledger.kernel.fields import AgentPins
from ledger.secrets import detection
from ledger.usercode.loading import UserCode, data_pin, importing_from, unwrapped

if TYPE_CHECKING:
    import asyncio

_STARTING = threading.Lock()


@cache
def _loop(process: int) -> "asyncio.AbstractEventLoop":
    """One loop for all of a process's cases, so that they can share an async client."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _wait(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def guarded() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # a SystemExit would end the loop for every case
            return None, error

    with _STARTING:
        loop = _loop(os.getpid())
    value, error = asyncio.run_coroutine_threadsafe(guarded(), loop).result()
    if error:
        raise error
    return value


class FunctionAgent(Agent):
    enforces_timeout = False

    def __init__(self, code: UserCode, config: dict[str, Any] | None, timeout: float) -> None:
        self.timeout = timeout
        self._code = code
        self._is_on_a_worker = False
        function = self._code.function()
        self._function: Callable[..., Any] | None = function
        name = self._code.label
        if code.given is None:  # a `partial` in the agent's file can take its arguments from anywhere
            name += data_pin(unwrapped(function).arguments)
        self.pins = AgentPins(kind="python", name=name, sha256=self._code.sha256, config=config)
        self._keywords: dict[str, Any] = {}
        try:
            signature = inspect.signature(function)
            if "config" in signature.parameters:
                self._keywords["config"] = config or {}
            else:  # a caller's own function may have been made from it, and then it says with what
                self.ignores_config = code.given is None
            signature.bind("brief", **self._keywords)
        except TypeError as error:
            raise InputError(f"{self._code.label} must take a brief, and may take `config`: {error}.") from None
        except ValueError:
            pass  # a compiled function need not have a signature

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the function for itself."""
        return vars(self) | {"_function": None, "files": None, "_is_on_a_worker": True}

    def allow_searches(self, max_searches: int | None) -> int | None:
        return max_searches

    def _loaded(self) -> Callable[..., Any]:
        with _STARTING:
            if self._function is None:
                self._function = self._code.function()
            return self._function

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        attempt = self._attempt(brief)
        if self._is_on_a_worker:
            attempt.secrets = secrets_of_this_process()
        return attempt

    def _attempt(self, brief: Brief) -> Attempt:
        function = self._loaded()
        try:
            with importing_from(self._code.folder):  # on a worker, nothing else has put it on the path
                # It gets a copy, so that no case can change another's config.
                answer = function(brief, **deepcopy(self._keywords)) if self._keywords else function(brief)
                if inspect.isawaitable(answer):
                    answer = _wait(answer)
                return attempt_with(brief, answer)  # reading an object of the agent's runs its code too
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return _failure(error)


def secrets_of_this_process() -> dict[str, str]:
    """Collect them for the process that records the answer. An agent may have loaded them from anywhere."""
    return detection.in_variables(os.environ)


def _failure(error: BaseException) -> Failure:
    """Files are named without their folders, since the ledger is public."""
    frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is ours
    places = [f"{os.path.basename(frame.filename)}:{frame.lineno} in {frame.name}" for frame in frames]
    cause: Cause = "timeout" if isinstance(error, TimeoutError) else "exception"
    message = f"{type(error).__name__}: {error}"
    if places:
        message += f" ({places[-1]})"
    return Failure(cause, message, {"traceback": places})
