"""A Python function as an agent, sync or async."""

import inspect
import os
import threading
import traceback
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import cache
from typing import TYPE_CHECKING, Any

from ledger.core import events as ev
from ledger.errors import InputError
from ledger.workflow import code
from ledger.workflow.briefs import Brief
from ledger.workflow.runner import Agent, Answer, checked, failure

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


class Function(Agent):
    can_search = True

    def __init__(self, spec: Any, config: dict[str, Any] | None, timeout: float) -> None:
        self._code, self.timeout = code.find(spec), timeout
        self._function: Callable[..., Any] | None = self._code.function()
        self.pins = ev.Agent(kind="python", name=self._code.label, sha256=self._code.sha256, config=config)
        self._options: dict[str, Any] = {}
        try:
            signature = inspect.signature(self._function)
            self._options = {"config": config or {}} if "config" in signature.parameters else {}
            signature.bind("brief", **self._options)
        except TypeError as error:
            raise InputError(f"{self._code.label} must take a brief, and may take `config`: {error}.") from None
        except ValueError:
            pass  # a compiled function need not have a signature

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def answer(self, brief: Brief, earlier: Any = None) -> Answer:
        with _STARTING:
            function = self._function = self._function or self._code.function()
        try:
            value = function(brief, **deepcopy(self._options)) if self._options else function(brief)
            value = _wait(value) if inspect.isawaitable(value) else value
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            places = [f"{os.path.basename(frame.filename)}:{frame.lineno} in {frame.name}" for frame in frames]
            cause = "timeout" if isinstance(error, TimeoutError) else "exception"
            where = f" ({places[-1]})" if places else ""
            return failure(cause, f"{type(error).__name__}: {error}{where}", {"traceback": places})
        return checked(brief, value)
