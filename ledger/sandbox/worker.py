"""One case of a Python agent, in a process of its own: a pickled `Job` on stdin, and a report as JSON on stdout."""

import atexit
import io
import json
import os
import pickle
import random
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from importlib import import_module
from math import inf
from typing import Any

from ledger.agents.base import Attempt, Failure, Turn
from ledger.agents.briefs import Brief, with_lookups
from ledger.agents.function import FunctionAgent, secrets_of_this_process
from ledger.evidence.kinds import Kinds, Lookup, R
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.sandbox.snapshot import Snapshots, randomise_addresses
from ledger.usercode.loading import UserCode

BEFORE_ANY_CASE = date(2000, 1, 1)  # today, while the SDKs are imported
# These are seeded again for the case, so a module that has kept `os.urandom` from its import follows the case too.
_SYSTEM_RANDOM = random.Random()
_OS_RANDOM = random.Random()


@dataclass(frozen=True)
class Job:
    code: UserCode
    config: dict[str, Any] | None
    brief: Brief
    kinds: Kinds  # of lookup that the gateway serves
    is_sandboxed: bool
    is_trial: bool  # the function is only loaded


@dataclass(frozen=True)
class Request:
    """What a process is to do once it has its SDKs. With neither field, it only shows that it can start."""

    save_to: int | None = None  # the descriptor of a file, for a snapshot
    variables: dict[str, str] | None = None  # of a case, whose `Job` follows


def preload() -> None:
    """Import the modules that the arguments name, in a way that is the same for every case. See `preloading.py`."""
    _freeze_clock(BEFORE_ANY_CASE)
    _seed_randomness(0)
    for module in sys.argv[1:]:
        with suppress(Exception), redirect_stdout(sys.stderr):  # the agent's own import will say what is wrong
            import_module(module)
    del sys.argv[1:]


def main_after_preloading(snapshots: Snapshots) -> None:
    """Do what the pickled `Request` on stdin says."""
    request: Request = pickle.load(sys.stdin.buffer)
    if request.save_to is not None:
        snapshots.save(request.save_to)
        request = pickle.load(sys.stdin.buffer)  # this is now another process, with its own input
    if request.variables is None:
        os._exit(0)
    os.environ.update(request.variables)
    randomise_addresses(True)
    main()


def main() -> None:
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)  # what the agent prints is not its answer
        job: Job = pickle.load(sys.stdin.buffer)
        has_memory = "AGENT_MEMORY" in os.environ
        if has_memory and not job.is_trial:
            atexit.register(_release_globals, job.code)  # first, so that it comes after the agent's own
        report = _run(job)
        if not job.is_sandboxed:
            report["secrets"] = secrets_of_this_process()
        json.dump(report, output)
    sys.stdout.flush()
    # A memory needs Python's own ending, which writes out the files and databases that the agent has left open.
    if not has_memory:
        os._exit(0)  # without waiting for the agent's threads


def _release_globals(code: UserCode) -> None:
    """Left to the garbage collector, a file could be closed before the gzip stream that still has to write to it."""
    folder = os.path.dirname(code.file) + os.sep
    for module in reversed(list(sys.modules.values())):
        names = getattr(module, "__dict__", {})
        if str(names.get("__file__")).startswith(folder):
            for name in [name for name, value in names.items() if isinstance(value, io.IOBase)]:
                del names[name]


def _run(job: Job) -> dict[str, Any]:
    if job.is_sandboxed:
        _freeze_clock(job.brief.cutoff)
        _seed_randomness(int(os.environ["AGENT_SEED"]))
        if job.code.module is not None and job.code.folder is not None:
            sys.path.insert(0, job.code.folder)  # before any installed copy
    try:
        function = FunctionAgent(job.code, job.config, inf)
    except InputError as error:
        return {"cause": "exception", "message": error.message}
    if job.is_trial:
        modules = [] if job.is_sandboxed else [str(file) for file in job.code.own_modules().values()]
        return {"name": function.pins.name, "modules": modules, "ignores_config": function.ignores_config}
    brief = with_lookups(job.brief, _GatewayLookups(job.kinds)) if job.kinds else job.brief
    return _as_report(function.answer(brief, Turn()))


def _freeze_clock(day: date) -> None:
    """Freeze time at the day's last second. The monotonic clock runs on, so sleeps and timeouts still end.

    Compiled code, such as NumPy's `now`, still has the running clock of `clock.py`.
    """
    sys.modules["pytest"] = None  # type: ignore[assignment]  # or time_machine imports it, which is slow
    import time_machine

    del sys.modules["pytest"]
    time_machine.travel(datetime.combine(day, time(23, 59, 59), UTC).timestamp(), tick=False).start()


def _seed_randomness(seed: int) -> None:
    """NumPy seeds itself through `random.SystemRandom`, so it need not be imported here. `uuid4` uses `os.urandom`.

    This does not reach a bare `random.Random()`, `tempfile`'s names, or `random` in a forked process. Nor does it reach
    a program, even `cmd:python`, which has only AGENT_SEED.
    """
    random.seed(seed)
    _SYSTEM_RANDOM.seed(f"system {seed}")
    _OS_RANDOM.seed(f"os {seed}")
    random._urandom = _SYSTEM_RANDOM.randbytes  # type: ignore[attr-defined]
    os.urandom = _OS_RANDOM.randbytes
    if numpy_random := sys.modules.get("numpy.random"):  # an SDK has imported it, before the case
        numpy_random.seed(seed)


@dataclass
class _GatewayLookups:
    """Sends a brief's lookups to the gateway, which checks, counts and records them."""

    kinds: Kinds

    def look_up(self, lookup: Lookup[R]) -> R:
        from http.client import HTTPConnection
        from urllib.parse import urlsplit

        kind, query, source, k = lookup
        arguments = {kind.argument: query if isinstance(query, str) else None, "source": source, "k": k}
        url = urlsplit(os.environ[kind.url_variable])
        connection = HTTPConnection(url.netloc)
        try:
            connection.request("POST", url.path, json.dumps(arguments, default=repr))
            found = json.load(connection.getresponse())
        finally:
            connection.close()
        if "error" not in found:
            return kind.result.model_validate(found)
        if found["error"]["code"] == Code.SEARCH_FAILED:
            raise Unavailable(Code.SEARCH_FAILED, found["error"]["message"])
        raise InputError(found["error"]["message"], found["error"]["code"])


def _as_report(attempt: Attempt) -> dict[str, Any]:
    report: dict[str, Any] = {"transcript": attempt.transcript, "usage": attempt.usage}
    if isinstance(attempt, Failure):
        return report | {"cause": attempt.cause, "message": attempt.message}
    prediction = attempt.prediction
    report["prediction"] = prediction.value
    report["interpolated"] = prediction.interpolated
    report["beside"] = {
        "confidence": prediction.confidence,
        "rationale": prediction.rationale,
        "cites": prediction.cites,
        "model": prediction.model,
    }
    return report | {"note": attempt.note, "unknown_keys": attempt.unknown_keys}
