"""A user's function, named as FILE.py:NAME or MODULE:NAME or given directly, and the hash that pins it."""

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from ledger.core import events as ev
from ledger.core.state import Scorer, State
from ledger.errors import InputError

Spec = str | Callable[..., Any]


def digest(source: bytes) -> str:
    """Line ends do not count, so that a checkout on another system has the same hash."""
    return sha256(source.replace(b"\r\n", b"\n")).hexdigest()


@dataclass(frozen=True)
class UserCode:
    """Finding the code does not run its file; `load` does. A file travels to a worker as its source."""

    name: str
    file: str
    source: bytes
    module: str | None = None
    given: Any = None

    @property
    def sha256(self) -> str:
        return digest(self.source)

    @property
    def label(self) -> str:
        return f"{Path(self.file).name}:{self.name}"

    def pin(self, worst: float) -> ev.Code:
        return ev.Code(name=self.name, sha256=self.sha256, worst=float(worst))

    def load(self) -> Any:
        if self.given is not None:
            return self.given
        try:
            module = importlib.import_module(self.module) if self.module else _execute(self.file, self.source)
        except (Exception, SystemExit) as error:
            raise InputError(f"loading {self.file} raised {type(error).__name__}: {error}. Mend it.") from None
        try:
            return functools.reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise InputError(f'{self.file} has nothing named "{self.name}". Check the name.') from None

    def function(self) -> Callable[..., Any]:
        if not callable(found := self.load()):
            raise InputError(f"{self.label} is not a function.")
        return found  # type: ignore[no-any-return]


@functools.cache
def _execute(file: str, source: bytes) -> ModuleType:
    module = ModuleType(f"ledger_user_{digest(file.encode(errors='replace') + source)[:12]}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    _search(str(Path(file).parent))
    exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    return module


def _search(folder: str) -> None:
    """Last on the path, so that a user's folder cannot stand in for a library."""
    if folder not in sys.path:
        sys.path.append(folder)


def find(spec: Any) -> UserCode:
    if not isinstance(spec, str):
        return _given(spec)
    where, _, name = spec.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f'"{spec}" does not name code. Write FILE.py:FUNCTION or MODULE:FUNCTION.')
    is_file = where.endswith(".py")
    try:
        if is_file:
            file = Path(where).expanduser().absolute()
        else:
            _search(os.getcwd())
            found = importlib.util.find_spec(where)
            if not (found and found.origin):
                raise ImportError("there is no such module")
            file = Path(found.origin)
        return UserCode(name, str(file), file.read_bytes(), None if is_file else where)
    except Exception as error:
        why = getattr(error, "strerror", None) or error
        raise InputError(f'cannot find "{where}": {why}. Check the name.') from None


def _given(function: Any) -> UserCode:
    inner, bound = function, []
    while isinstance(inner, functools.partial):
        values = [*enumerate(inner.args), *sorted(inner.keywords.items())]
        bound += [(name, value) for name, value in values if isinstance(value, str | int | float | None)]
        inner = inner.func
    inner = inspect.unwrap(inner)
    inner = inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner)
    code = getattr(inner, "__code__", None)
    name = inner.__qualname__ + (f"@{code.co_firstlineno}" if code and inner.__name__ == "<lambda>" else "")
    name += f"({digest(ascii(bound).encode())[:12]})" * bool(bound)
    try:
        file = inspect.getsourcefile(inner) or ""
        return UserCode(name, file, Path(file).read_bytes(), given=function)
    except (OSError, TypeError):  # typed at a prompt or in a notebook
        try:
            source = inspect.getsource(inner).encode()
        except (OSError, TypeError):
            constants = [c for c in code.co_consts if not inspect.iscode(c)] if code else []
            source = (code.co_code if code else b"") + repr((name, constants)).encode()
        return UserCode(name, "interactive", source, given=function)


def scorers(state: State, specs: Iterable[Spec]) -> dict[tuple[str, str], Scorer]:
    """Load the scoring functions that a caller supplies. One that the ledger does not pin is not run."""
    pins = [pin for pin in (state.plan.custom, *(run.agent.reward for run in state.runs.values())) if pin]
    found = {}
    for code in map(find, specs):
        if not any((pin.sha256, pin.name) == (code.sha256, code.name) for pin in pins):
            pinned = "; ".join(sorted({f"{pin.name} with SHA-256 {pin.sha256}" for pin in pins})) or "none"
            raise InputError(
                f"{code.label} (SHA-256 {code.sha256}) is not a function that this ledger pins: {pinned}. "
                "Pass the file as it was then.",
                "scorer-mismatch",
            )
        found[code.sha256, code.name] = code.function()
    return found
