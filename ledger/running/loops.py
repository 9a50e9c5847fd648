"""Waiting for async code from any thread, also from one that runs an event loop of its own."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from functools import cache
from typing import TypeVar

T = TypeVar("T")
_STARTING = threading.Lock()


@cache
def _loop(name: str, process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def wait_for(awaitable: Awaitable[T], *, on: str) -> T:
    """A process has one loop of each name, so that what runs on it can share an async client."""

    async def guarded() -> list[T] | BaseException:
        try:
            return [await awaitable]
        except BaseException as error:  # a SystemExit would end the loop for everyone
            return error

    with _STARTING:
        loop = _loop(on, os.getpid())
    result = asyncio.run_coroutine_threadsafe(guarded(), loop).result()
    if isinstance(result, BaseException):
        raise result
    return result[0]
