"""One case of a Python agent, in a process of its own: a pickled `Job` on stdin, and a report as JSON on stdout."""

import json
import os
import pickle
import random
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, time
from math import inf
from typing import Any

from ledger.agents.base import Attempt, Failure, Turn
from ledger.agents.briefs import Brief, with_lookups
from ledger.agents.function import FunctionAgent, secrets_of_this_process
from ledger.evidence.kinds import Kinds, LookupKind, R
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.usercode.loading import UserCode


@dataclass(frozen=True)
class Job:
    code: UserCode
    config: dict[str, Any] | None
    brief: Brief
    kinds: Kinds  # of lookup that the gateway serves
    is_sandboxed: bool
    is_trial: bool  # the function is only loaded


def main() -> None:
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)  # what the agent prints is not its answer
        job: Job = pickle.load(sys.stdin.buffer)
        report = _run(job)
        if not job.is_sandboxed:
            report["secrets"] = secrets_of_this_process()
        json.dump(report, output)
    sys.stdout.flush()
    os._exit(0)  # without waiting for the agent's threads


def _run(job: Job) -> dict[str, Any]:
    if job.is_sandboxed:
        _freeze_clock(job.brief)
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


def _freeze_clock(brief: Brief) -> None:
    """Freeze time at the cutoff day's last second. The monotonic clock runs on, so sleeps and timeouts still end."""
    sys.modules["pytest"] = None  # type: ignore[assignment]  # or time_machine imports it, which is slow
    import time_machine

    del sys.modules["pytest"]
    time_machine.travel(datetime.combine(brief.cutoff, time(23, 59, 59), UTC).timestamp(), tick=False).start()


def _seed_randomness(seed: int) -> None:
    """NumPy seeds itself through `random.SystemRandom`, so it need not be imported here. `uuid4` uses `os.urandom`."""
    random.seed(seed)
    random._urandom = random.Random(f"system {seed}").randbytes  # type: ignore[attr-defined]
    os.urandom = random.Random(f"os {seed}").randbytes


@dataclass
class _GatewayLookups:
    """Sends a brief's lookups to the gateway, which checks, counts and records them."""

    kinds: Kinds

    def look_up(self, kind: LookupKind[R], query: str) -> R:
        from http.client import HTTPConnection
        from urllib.parse import urlsplit

        url = urlsplit(os.environ[kind.url_variable])
        connection = HTTPConnection(url.netloc)
        try:
            connection.request("POST", url.path, json.dumps({kind.argument: query if isinstance(query, str) else None}))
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
    report["beside"] = {
        "confidence": prediction.confidence,
        "rationale": prediction.rationale,
        "cites": prediction.cites,
        "model": prediction.model,
    }
    return report | {"note": attempt.note, "unknown_keys": attempt.unknown_keys}
