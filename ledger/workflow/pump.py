"""Working through jobs on several threads, while the calling thread saves the results in groups."""

import threading
import time
from collections.abc import Callable, Iterable
from itertools import count
from typing import Generic, TypeVar

J = TypeVar("J")
R = TypeVar("R")
MAX_THREADS = 1024
SAVE_EVERY = 0.25  # seconds


class Pump(Generic[J, R]):
    """Jobs start in order. `save` may be given a result twice, if an interrupt cut it short.

    An exception from `work` stops new jobs; those under way are finished and saved, and it is raised.
    A job that outlasts `timeout` gets the result `overdue(job)`. Its thread cannot be stopped, so it is
    left behind, as a daemon.
    """

    def __init__(
        self,
        work: Callable[[J], R],
        save: Callable[[list[R]], None],
        concurrency: int,
        timeout: float | None = None,
        overdue: Callable[[J], R] | None = None,
    ) -> None:
        self._work, self._save, self._concurrency = work, save, concurrency
        self._timeout, self._overdue = timeout, overdue
        self._turnstile = threading.Lock()  # held while saving, so that work cannot outrun the disk
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._running: dict[int, tuple[J, float]] = {}
        self._done: list[R] = []
        self._errors: list[BaseException] = []
        self._workers = 0
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def run(self, jobs: Iterable[J]) -> None:
        queue = list(jobs)
        self._jobs = zip(count(), queue)
        self._workers = min(self._concurrency, len(queue), MAX_THREADS)
        try:
            for _ in range(self._workers):
                self._spawn()
            while self._workers:
                self._idle.wait(SAVE_EVERY)
                self._expire()
                self._flush()
        except KeyboardInterrupt:
            self.stop()
            self._flush()
            raise
        finally:
            self.stop()
        self._flush()
        if self._errors:
            raise self._errors[0]

    def _spawn(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._turnstile, self._lock:
                item = None if self._stopped else next(self._jobs, None)
                if item is None:
                    self._workers -= 1
                    if not self._workers:
                        self._idle.set()
                    return
                number, job = item
                self._running[number] = job, time.monotonic()
            try:
                results = [self._work(job)]
            except BaseException as error:
                self._errors.append(error)
                self.stop()
                results = []
            with self._lock:
                if self._running.pop(number, None) is None:
                    return  # it was given up on, and another thread has its place
                self._done += results

    def _expire(self) -> None:
        if self._timeout is None or self._overdue is None:
            return
        with self._lock:
            for number, (job, began) in list(self._running.items()):
                if time.monotonic() - began > self._timeout:
                    del self._running[number]
                    self._done.append(self._overdue(job))
                    self._spawn()

    def _flush(self) -> None:
        if size := len(self._done):
            with self._turnstile:
                self._save(self._done[:size])
                with self._lock:
                    del self._done[:size]
