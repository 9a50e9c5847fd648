"""Seeing to it that an agent in this process runs the modules that are pinned. Python keeps each as it first was."""

import importlib
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError
from ledger.running.code import UserCode, forget_loaded_files
from ledger.verify.agent_file import hash_of_file


class _Seen(NamedTuple):
    file: Path
    hash: str

    @property
    def is_stale(self) -> bool:
        return not self.file.is_file() or hash_of_file(self.file) != self.hash


_LOCK = threading.RLock()
_of_agents: dict[str, tuple[str | None, _Seen]] = {}  # the modules that an agent brought in, with that agent's folder
_of_the_host: dict[str, tuple[object, _Seen]] = {}  # those that the program had itself, with the spec of that import


def load_afresh(code: UserCode) -> dict[str, Path]:
    """Load the code, and return its own modules."""
    with _LOCK:
        # A module of another folder would hide this agent's own of the same name.
        if code.given is None and any(at != code.folder or seen.is_stale for at, seen in _of_agents.values()):
            for name in _of_agents:
                sys.modules.pop(name, None)
            _of_agents.clear()
            forget_loaded_files()
        importlib.invalidate_caches()
        before = set(sys.modules)
        modules = code.own_modules()
        named = {code.module: Path(code.file)} if code.module else {}
        for name, file in (modules | named).items():
            now = _Seen(file, hash_of_file(file))
            if code.given is None and (name in _of_agents or name not in before):
                _of_agents[name] = code.folder, now
            elif name in sys.modules:
                _require_as_imported(name, now)
        return modules


def _require_as_imported(name: str, now: _Seen) -> None:
    spec = getattr(sys.modules[name], "__spec__", None)  # a reload makes a new one
    earlier_spec, earlier = _of_the_host.get(name, (None, now))
    if earlier_spec is spec and earlier != now:
        advice = "Reload it with importlib.reload, or start Python again."
        raise InputError(f"{now.file} has been edited since this process imported it. {advice}")
    _of_the_host[name] = spec, now
