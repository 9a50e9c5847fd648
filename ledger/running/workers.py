"""Working through jobs on several threads, while the calling thread saves the results in groups."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

J = TypeVar("J")
R = TypeVar("R")
MAX_THREADS = 1024
SAVE_EVERY = 0.25  # seconds


class _UnderWay(NamedTuple, Generic[J]):
    job: J
    began: float


class WorkerPool(Generic[J, R]):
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
        self._work = work
        self._save = save
        self._concurrency = concurrency
        self._timeout = timeout
        self._overdue = overdue
        self._saving = threading.Lock()  # no job starts while it is held, so that work cannot outrun the disk
        self._lock = threading.Lock()
        self._all_ended = threading.Event()
        self._under_way: dict[int, _UnderWay[J]] = {}  # by the job's number
        self._unsaved: list[R] = []
        self._errors: list[BaseException] = []
        self._workers = 0
        self._stopped = False

    def stop(self) -> None:
        """Start no more jobs."""
        self._stopped = True

    def run(self, jobs: Iterable[J]) -> None:
        queue = list(jobs)
        self._jobs = enumerate(queue)
        self._workers = min(self._concurrency, len(queue), MAX_THREADS)
        try:
            for _ in range(self._workers):
                self._start_worker()
            while self._workers:
                self._all_ended.wait(SAVE_EVERY)
                self._give_up_on_overdue_jobs()
                self._save_results()
        except KeyboardInterrupt:
            self.stop()
            self._save_results()
            raise
        finally:
            self.stop()
        self._save_results()
        if self._errors:
            raise self._errors[0]

    def _start_worker(self) -> None:
        threading.Thread(target=self._work_through_jobs, daemon=True).start()

    def _work_through_jobs(self) -> None:
        while True:
            with self._saving, self._lock:
                item = None if self._stopped else next(self._jobs, None)
                if item is None:
                    self._workers -= 1
                    if self._workers == 0:
                        self._all_ended.set()
                    return
                number, job = item
                self._under_way[number] = _UnderWay(job, time.monotonic())
            results = []
            try:
                results.append(self._work(job))
            except BaseException as error:
                self._errors.append(error)
                self.stop()
            with self._lock:
                if number not in self._under_way:
                    return  # it was given up on, and another thread has this one's place
                del self._under_way[number]
                self._unsaved += results

    def _give_up_on_overdue_jobs(self) -> None:
        if self._timeout is None or self._overdue is None:
            return
        with self._lock:
            for number, (job, began) in list(self._under_way.items()):
                if time.monotonic() - began > self._timeout:
                    del self._under_way[number]
                    self._unsaved.append(self._overdue(job))
                    self._start_worker()

    def _save_results(self) -> None:
        """Results are dropped only after they are saved, so that an interrupt in between loses none."""
        size = len(self._unsaved)
        if size > 0:
            with self._saving:
                self._save(self._unsaved[:size])
                with self._lock:
                    del self._unsaved[:size]
