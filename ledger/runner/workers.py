"""Working through paid jobs on several threads, so that every result that comes is saved, however the work ends."""

import threading
import time
from collections.abc import Iterable
from math import inf
from typing import Generic, NamedTuple, NoReturn, TypeVar

from ledger.kernel.errors import LedgerError
from ledger.kernel.text import count
from ledger.results import announce
from ledger.stopping import Stop
from ledger.store.retry import retry_on_full_disk

J = TypeVar("J")
R = TypeVar("R")
MAX_THREADS = 1024
SAVE_EVERY = 0.25  # seconds


class Work(Generic[J, R]):
    """What a pool does. A result of None has nothing to save, and leaves its job for another command."""

    noun: str  # for a job, in messages
    timeout: float | None = None  # after which a job is given up on. Its thread cannot be stopped, and is left behind
    is_sequential = False  # if so, there is one thread, and each result is saved before the next job starts

    def do(self, job: J) -> R | None:
        """Do one job. An exception stops the command."""
        raise NotImplementedError

    def save(self, results: list[R]) -> None:
        """Save all of them or none. After an exception, it is given the same results again."""
        raise NotImplementedError

    def is_holding_back(self) -> bool:
        """While this is true, no job starts."""
        return False

    def watch(self) -> None:
        """Called on the caller's thread, several times a second and at the end."""

    def so_far(self, job: J) -> R | None:
        """Return what has been paid for in a job that raised, or that is being left behind."""
        return None

    def overdue(self, job: J) -> R | None:
        """Return the result of a job that has outlasted the timeout."""
        return None

    def too_late(self, result: R) -> R | None:
        """Return what to keep of a result that came after its job was given up on."""
        return None


class _RunningJob(NamedTuple, Generic[J]):
    job: J
    began: float


class WorkerPool(Generic[J, R]):
    """Jobs start in order, until they run out or `stop` is set.

    One thread saves the results in groups. The caller's thread only waits, since Python raises an interrupt there at
    any moment, and none may cut a save short.
    """

    def __init__(self, work: Work[J, R], stop: Stop, concurrency: int) -> None:
        self._work = work
        self._stop = stop
        self._concurrency = 1 if work.is_sequential else concurrency
        self._saving = threading.Lock()  # no job starts while it is held, so that work cannot outrun the disk
        self._lock = threading.Lock()
        self._may_begin = threading.Event()  # once the caller's thread is where it catches an interrupt
        self._all_ended = threading.Event()
        self._done = threading.Event()
        self._under_way: dict[int, _RunningJob[J]] = {}  # by the job's number
        self._workers = 0
        self._has_said_why_it_waits = False
        self._save_error: Exception | None = None  # after which nothing more is saved
        self.unsaved: list[R] = []
        self.left_behind = 0  # the jobs that were still under way at the end

    def run(self, jobs: Iterable[J]) -> None:
        """Do the jobs. If the work stopped early, `stop.cause` then says why."""
        self._queue = list(jobs)
        self._jobs = enumerate(self._queue)
        threading.Thread(target=self._supervise, daemon=True).start()
        is_done = False
        while not is_done:
            try:
                self._may_begin.set()
                was_stopping = self._stop.is_set
                is_done = self._done.wait(SAVE_EVERY)
                if was_stopping and not is_done:
                    self._say_why_it_waits()
                self._work.watch()
            except KeyboardInterrupt as interrupt:
                self._stop.interrupt(interrupt)
                self._has_said_why_it_waits = False
            except BaseException as error:  # from a caller's own `progress`, or signal handler
                self._stop.set(error, wait=self._stop.grace)

    def _say_why_it_waits(self) -> None:
        if self._has_said_why_it_waits or self._stop.is_urgent:
            return
        self._has_said_why_it_waits = True
        under_way = count(len(self._under_way), self._work.noun)
        if self._stop.is_interrupted:
            limit = f" up to {self._stop.grace:g} s" if self._stop.grace < inf else ""
            waiting = f", and waiting{limit} for {under_way} under way" if self._under_way else ""
            announce(f"Stopping{waiting}. Interrupt again to stop at once, and lose what cannot be saved by then.")
        elif self._under_way:
            announce(f"Stopping, and waiting for {under_way} under way.")

    # The workers' threads.

    def _start_worker(self) -> None:
        """Call it with `_lock` held."""
        threading.Thread(target=self._work_through_jobs, daemon=True).start()
        self._workers += 1

    def _work_through_jobs(self) -> None:
        while True:
            if self._work.is_sequential:
                self._save()
            while self._work.is_holding_back() and not self._stop.is_set:
                time.sleep(SAVE_EVERY)
            with self._saving, self._lock:
                item = None if self._stop.is_set else next(self._jobs, None)
                if item is None:
                    self._workers -= 1
                    if self._workers == 0:
                        self._all_ended.set()
                    return
                number, job = item
                self._under_way[number] = _RunningJob(job, self._stop.clock())
            result = self._result_of(job)
            with self._lock:
                if number not in self._under_way:  # it was given up on, and another thread has this one's place
                    if result is not None and not self._stop.is_past_deadline:
                        self._keep(self._work.too_late(result))
                    return
                del self._under_way[number]
                self._keep(result)

    def _result_of(self, job: J) -> R | None:
        try:
            return self._work.do(job)
        except KeyboardInterrupt as interrupt:
            self._stop.set(interrupt, wait=self._stop.grace)
        except BaseException as error:
            self._stop.set(error)
        return self._work.so_far(job)

    def _keep(self, result: R | None) -> None:
        if result is not None and not self._done.is_set():
            self.unsaved.append(result)

    # The thread that saves.

    def _supervise(self) -> None:
        self._may_begin.wait()
        try:
            self._start_workers()
            while self._workers and not self._stop.is_past_deadline:
                self._all_ended.wait(SAVE_EVERY)
                self._give_up_on_overdue_jobs()
                self._save()
            self._leave_jobs_under_way()
            self._save()
        except BaseException as error:
            self._stop.set(error, wait=0)
        finally:
            self._done.set()

    def _start_workers(self) -> None:
        with self._lock:
            for _ in range(min(self._concurrency, len(self._queue), MAX_THREADS)):
                self._start_worker()

    def _give_up_on_overdue_jobs(self) -> None:
        timeout = self._work.timeout
        if timeout is None:
            return
        with self._lock:
            for number, (job, began) in list(self._under_way.items()):
                if self._stop.clock() - began > timeout:
                    del self._under_way[number]
                    self._keep(self._work.overdue(job))
                    self._workers -= 1
                    self._start_worker()

    def _leave_jobs_under_way(self) -> None:
        with self._lock:
            self.left_behind = len(self._under_way)
            for each in self._under_way.values():
                self._keep(self._work.so_far(each.job))
            self._under_way.clear()

    def _save(self) -> None:
        with self._saving:
            size = len(self.unsaved)
            if size == 0 or self._save_error is not None:
                return
            try:
                retry_on_full_disk(lambda: self._work.save(self.unsaved[:size]), self._stop)
            except Exception as error:
                self._save_error = error
                self._stop.set(error, wait=0)  # what is under way could not be saved either
                return
            with self._lock:
                del self.unsaved[:size]

    # Afterwards.

    def fail(self, kept: str, lost: int) -> NoReturn:
        """Raise the cause of the stop, and say with it what was kept. `lost` counts the answers in `unsaved`."""
        cause = self._stop.cause
        assert cause, "only a stop is a failure"
        sentences = [kept]
        if lost:
            why = ""
            if self._save_error is not None and str(self._save_error) != str(cause):
                why = f" ({str(self._save_error).partition('. ')[0].rstrip('.')})"
            sentences.append(f"Could not save {count(lost, 'answer')}{why}.")
        if self.left_behind:
            sentences.append(f"Left {count(self.left_behind, self._work.noun)} still waiting for an answer.")
        if not lost and not self.left_behind:
            sentences.append("No answer was lost.")
        if isinstance(cause, LedgerError):
            cause.message = " ".join([cause.message, *sentences])
        else:
            cause.add_note(" ".join(sentences))
        raise cause
