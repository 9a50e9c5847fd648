"""A user's function, named as FILE.py:NAME or MODULE:NAME or given directly, and the hash that pins it."""

import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ledger.codes import Code
from ledger.core import formats
from ledger.core.fields import PinnedFunction, digest
from ledger.core.metrics import FunctionId, Scorer
from ledger.errors import InputError
from ledger.running.arguments import name_in_format_1, pin_of, unwrapped
from ledger.running.imports import importing_from
from ledger.running.redact import Redactor

if TYPE_CHECKING:  # a case's own process loads this module, and is spared these
    from ledger.core.state import State

Spec = str | Callable[..., Any]
_INTERACTIVE = "interactive"  # in place of a file
_WORD = re.compile(rb"\w+")


@dataclass(frozen=True)
class UserCode:
    """Finding the code does not run its file; `load` does. A file travels to a worker as its source."""

    name: str
    file: str
    source: bytes
    folder: str | None = None  # where its imports are also looked for: call it inside `importing_from(folder)`
    module: str | None = None  # if it was named as MODULE:NAME
    given: Any = None  # if it was given directly

    @property
    def sha256(self) -> str:
        return digest(self.source)

    @property
    def id(self) -> FunctionId:
        return FunctionId(self.sha256, self.name)

    @property
    def label(self) -> str:
        return f"{Path(self.file).name}:{self.name}"

    def in_format_1(self) -> "UserCode":
        """The same code, under the name that format 1 pinned it by."""
        return replace(self, name=name_in_format_1(self.name))

    def pin(self, worst: float) -> PinnedFunction:
        return PinnedFunction(name=self.name, sha256=self.sha256, worst=float(worst))

    def load(self) -> Any:
        if self.given is not None:
            return self.given
        module = self._module()
        try:
            return functools.reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise InputError(f'{self.file} has nothing named "{self.name}". Check the name.') from None

    def _module(self) -> ModuleType:
        try:
            with importing_from(self.folder):
                return importlib.import_module(self.module) if self.module else _execute(self.file, self.source)
        except (Exception, SystemExit) as error:
            said = Redactor.of_environment().message(f"{type(error).__name__}: {error}")
            raise InputError(f"loading {self.file} raised {said}. Mend it.") from None

    def own_modules(self) -> dict[str, Path]:
        """Those that it imports from its own project. It is loaded first, since it may add to `sys.path`."""
        from ledger.running.own_modules import own_modules  # a case's own process is spared it

        if self.given is None:
            names = vars(self._module())
        else:
            names = getattr(_innermost(self.given), "__globals__", None) or {}
        package = str(names.get("__package__") or "")
        loaded = list(names.values())
        if self.file == _INTERACTIVE:  # a notebook's other cells come and go
            words = set(_WORD.findall(self.source))
            loaded = [value for name, value in names.items() if name.encode() in words]
        with importing_from(self.folder):
            return own_modules(Path(self.file).absolute(), self.source, package, loaded)

    def module_of_what_was_given(self) -> str | None:
        """None for the program that is running, and for a notebook. Those cannot be reloaded."""
        if self.given is None:
            return None
        name = str(_innermost(self.given).__module__)
        if name == "__main__" or getattr(sys.modules.get(name), "__file__", None) != self.file:
            return None
        return name

    def function(self) -> Callable[..., Any]:
        found: Callable[..., Any] = self.load()
        if not callable(found):
            raise InputError(f"{self.label} is not a function.")
        return found


class UserScorer:
    """A user's metric or reward. A pickled copy loads it again, since another process could not import it by name."""

    def __init__(self, code: UserCode) -> None:
        self._code = code
        self._function: Scorer = code.function()

    def __reduce__(self) -> tuple[type, tuple[UserCode]]:
        return UserScorer, (self._code,)

    def __call__(self, prediction: Any, outcome: Any) -> float:
        with importing_from(self._code.folder):
            return self._function(prediction, outcome)


@functools.cache
def _execute(file: str, source: bytes) -> ModuleType:
    """Run the very bytes that were hashed, once in each process."""
    module = ModuleType(f"ledger_user_{digest(file.encode(errors='replace') + source)[:12]}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    return module


def forget_loaded_files() -> None:
    _execute.cache_clear()


def find(spec: Any) -> UserCode:
    if not isinstance(spec, str):
        return _given(spec)
    where, _, name = spec.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f'"{spec}" does not name code. Write FILE.py:FUNCTION or MODULE:FUNCTION.')
    try:
        return _in_file(where, name) if where.endswith(".py") else _in_module(where, name)
    except Exception as error:  # finding a module runs the packages above it
        why = getattr(error, "strerror", None) or error
        raise InputError(f'cannot find "{where}": {why}. Check the name.') from None


def _in_file(path: str, name: str) -> UserCode:
    file = Path(path).expanduser().absolute()
    return UserCode(name, str(file), file.read_bytes(), folder=str(file.parent))


def _in_module(module: str, name: str) -> UserCode:
    folder = os.getcwd()
    with importing_from(folder):
        found = importlib.util.find_spec(module)
    if found is None or found.origin is None:
        raise ImportError("there is no such module")
    return UserCode(name, found.origin, Path(found.origin).read_bytes(), folder=folder, module=module)


def _innermost(function: Any) -> Any:
    inner = inspect.unwrap(unwrapped(function).function)
    return inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner)


def _given(function: Any) -> UserCode:
    """A callable is pinned by the file that defines it, and by a name that tells it from others in that file."""
    inner = _innermost(function)
    name = inner.__qualname__
    if inner.__name__ == "<lambda>":
        name += f"@{inner.__code__.co_firstlineno}"
    name += pin_of(unwrapped(function).arguments)
    try:
        file = inspect.getsourcefile(inner) or ""
        return UserCode(name, file, Path(file).read_bytes(), given=function)
    except (OSError, TypeError):
        return UserCode(name, _INTERACTIVE, _interactive_source(inner, name), given=function)


def _interactive_source(function: Any, name: str) -> bytes:
    """For what was typed in a notebook, its text. At a prompt that is gone, so its compiled form has to do."""
    try:
        return inspect.getsource(function).encode()
    except (OSError, TypeError):
        code = getattr(function, "__code__", None)
    if code is None:
        return repr((name, [])).encode()
    constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
    return bytes(code.co_code) + repr((name, constants)).encode()


def pinned_scorers(state: "State", specs: Iterable[Spec]) -> dict[FunctionId, Scorer]:
    """Load the scoring functions that a caller supplies. One that the ledger does not pin is not run."""
    pins = [state.plan.custom, *(run.agent.reward for run in state.runs.values())]
    pinned = {FunctionId(pin.sha256, pin.name) for pin in pins if pin is not None}
    scorers: dict[FunctionId, Scorer] = {}
    for spec in specs:
        code = find(spec)
        # A fork takes over its plan, which may be from format 1 too.
        may_be_older = state.created.format < formats.ALL_ARGUMENTS_PINNED or state.created.forked_from is not None
        if may_be_older and code.id not in pinned and code.in_format_1().id in pinned:
            code = code.in_format_1()
        if code.id not in pinned:
            listed = "; ".join(sorted(f"{pin.name} with SHA-256 {pin.sha256}" for pin in pinned)) or "none"
            raise InputError(
                f"{code.label} (SHA-256 {code.sha256}) is not a function that this ledger pins: {listed}. "
                "Pass the file as it was then.",
                Code.SCORER_MISMATCH,
            )
        scorers[code.id] = UserScorer(code)
    return scorers
