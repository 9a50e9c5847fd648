"""Finding, pinning and loading a user's function: an agent, a source of evidence, a metric or a reward.

A function is named as FILE.py:NAME or MODULE:NAME, or passed directly. Its pin is the SHA-256 of the file that defines
it, and its name. The name ends in a hash of any arguments that `functools.partial` has fixed. Ledgers record these
pins, so the way in which they are computed must not change.
"""

import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
import threading
from argparse import Namespace
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePath
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.fields import PinnedFunction, digest
from ledger.scoring.metrics import FunctionId, Scorer
from ledger.secrets.redaction import Redactor
from ledger.settings.model import Spec

if TYPE_CHECKING:  # a sandboxed case's process loads this module, and need not load the state
    from ledger.kernel.state import State

_INTERACTIVE = "interactive"  # in place of a file
_WORD = re.compile(rb"\w+")


@dataclass(frozen=True)
class UserCode:
    """A user's function, found but not loaded: only `load` runs its file. A file is sent to a worker as its source."""

    name: str
    file: str
    source: bytes
    folder: str | None = None  # where its imports are also looked for: call it inside `importing_from(folder)`
    module: str | None = None  # if it was named as MODULE:NAME
    given: Any = None  # if it was passed directly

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
        """Return the same code, under the name that format 1 pinned it by."""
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
            reason = Redactor.of_environment().message(f"{type(error).__name__}: {error}")
            raise InputError(f"loading {self.file} raised {reason}. Fix it.") from None

    def own_modules(self) -> dict[str, Path]:
        """Return the modules that it imports from its own project. This loads it, since it may add to `sys.path`."""
        from ledger.usercode.imports import own_modules  # a sandboxed case's process need not load it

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

    def defining_module(self) -> str | None:
        """Return the module of a function that was passed directly. `__main__` and notebooks cannot reload: None."""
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


# Finding a function.


def find(spec: Any) -> UserCode:
    """Locate and read the function that a `Spec` names, without running its file."""
    if not isinstance(spec, str):
        return _from_callable(spec)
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


def _from_callable(function: Any) -> UserCode:
    """Pin a callable by the file that defines it, and by a name that distinguishes it from others in that file."""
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
    """Return the source of a function from a notebook. A prompt keeps no source, so there its bytecode is used."""
    try:
        return inspect.getsource(function).encode()
    except (OSError, TypeError):
        code = getattr(function, "__code__", None)
    if code is None:
        return repr((name, [])).encode()
    constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
    return bytes(code.co_code) + repr((name, constants)).encode()


# Pinning the arguments that `partial` has fixed.

_SIMPLE = str | int | float | None
_PINNED_AS_STRING = (
    bytes | bytearray | complex | Decimal | Fraction | date | time | timedelta | PurePath | UUID | AnyUrl
)
_OPAQUE = "an object"  # such as a client or a function, whose state is not the same from one process to the next

Arguments = list[tuple[int | str, Any]]


class Unwrapped(NamedTuple):
    function: Any
    arguments: Arguments


def unwrapped(function: Any) -> Unwrapped:
    """Strip any `partial`s from a function, and collect the arguments that they fix."""
    arguments: Arguments = []
    while isinstance(function, partial):
        arguments += [*enumerate(function.args), *sorted(function.keywords.items())]
        function = function.func
    return Unwrapped(function, arguments)


def pin_of(arguments: Arguments) -> str:
    """Return a hash in round brackets of the strings and numbers, as in format 1, then the `data_pin` of the rest."""
    simple = [(name, value) for name, value in arguments if isinstance(value, _SIMPLE)]
    others = [(name, value) for name, value in arguments if not isinstance(value, _SIMPLE)]
    return (f"({_hash(simple)})" if simple else "") + data_pin(others)


def data_pin(arguments: Arguments) -> str:
    """Return a hash in square brackets, or "" if no argument is plain data.

    A bare dict that serves as a cache would change the pin as it fills, so a cache belongs in an object. Neither an
    object's attributes nor the values in a closure are pinned.
    """
    forms = [(name, _canonical(value, frozenset())) for name, value in arguments]
    forms = [(name, form) for name, form in forms if form is not _OPAQUE]
    return f"[{_hash(forms)}]" if forms else ""


def name_in_format_1(name: str) -> str:
    """Remove the `data_pin`, which format 1 did not have."""
    return re.sub(r"\[[0-9a-f]{12}\]", "", name)


def _hash(value: Any) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:12]


def _canonical(value: Any, ancestors: frozenset[int]) -> Any:
    """Return a form whose repr is the same in every process. `ancestors` has the ids of the enclosing values."""
    if isinstance(value, Enum):
        return type(value).__name__, value.name
    if isinstance(value, _SIMPLE):
        return value
    if isinstance(value, _PINNED_AS_STRING | range):
        return "text", str(value)
    if isinstance(value, type) or id(value) in ancestors:
        return _OPAQUE
    ancestors |= {id(value)}
    if isinstance(value, list | tuple | deque | ValuesView):
        return [_canonical(item, ancestors) for item in value]
    if isinstance(value, Set):
        return "set", sorted((_canonical(item, ancestors) for item in value), key=ascii)
    if isinstance(value, Mapping):
        return "dict", sorted(
            ([_canonical(name, ancestors), _canonical(item, ancestors)] for name, item in value.items()), key=ascii
        )
    if isinstance(value, partial):
        return _canonical(unwrapped(value).arguments, ancestors)
    if (record := _fields_of(value)) is not None:
        return _canonical({name: item for name, item in record.items() if not name.startswith("_")}, ancestors)
    if hasattr(type(value), "tolist"):  # an array, or one of NumPy's numbers
        return _canonical(value.tolist(), ancestors)
    return _OPAQUE


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    """Return the fields of a record, or None for any other object."""
    if isinstance(value, Namespace | SimpleNamespace):
        return vars(value)
    if hasattr(type(value), "given_fields"):  # a `Prediction`, which is pinned without the fields that it leaves unset
        return dict(value.given_fields())
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return None


# The import path.

_PATH_LOCK = threading.Lock()
_path_users: Counter[str] = Counter()  # for each folder that was put on the path here, the blocks that still need it


@contextmanager
def importing_from(folder: str | None) -> Iterator[None]:
    """Put the folder on `sys.path` inside the block, so that a user's code can import the modules beside it.

    It goes last, so that it cannot shadow a library, and it does not stay on the host program's path afterwards.
    """
    if folder is None or not _add_to_path(folder):
        yield
        return
    try:
        yield
    finally:
        _remove_from_path(folder)


def _add_to_path(folder: str) -> bool:
    """Add the folder to the path. Return False if the host program has it there already."""
    with _PATH_LOCK:
        if _path_users[folder] == 0:
            if folder in sys.path:
                return False
            sys.path.append(folder)
        _path_users[folder] += 1
        return True


def _remove_from_path(folder: str) -> None:
    with _PATH_LOCK:
        _path_users[folder] -= 1
        places = [at for at, entry in enumerate(sys.path) if entry == folder]
        if _path_users[folder] == 0 and places:
            del sys.path[places[-1]]  # an earlier entry is the user's own, and stays


# Scoring functions.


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


def _pinned_ids(state: "State") -> set[FunctionId]:
    pins = [state.plan.custom, *(run.agent.reward for run in state.runs.values())]
    return {FunctionId(pin.sha256, pin.name) for pin in pins if pin is not None}


def as_pinned(state: "State", code: UserCode) -> UserCode | None:
    """Return the code under the name by which the ledger pins it as a metric or a reward, or None if it does not."""
    pinned = _pinned_ids(state)
    if code.id in pinned:
        return code
    # A fork takes over its plan, which may be from format 1 too.
    may_be_older = state.created.format < formats.ALL_ARGUMENTS_PINNED or state.created.forked_from is not None
    if may_be_older and code.in_format_1().id in pinned:
        return code.in_format_1()
    return None


def pinned_scorers(state: "State", specs: Iterable[Spec]) -> dict[FunctionId, Scorer]:
    """Load the scoring functions that a caller supplies. One that the ledger does not pin is not run."""
    scorers: dict[FunctionId, Scorer] = {}
    for spec in specs:
        code = find(spec)
        pinned = as_pinned(state, code)
        if pinned is None:
            listed = "; ".join(sorted(f"{pin.name} with SHA-256 {pin.sha256}" for pin in _pinned_ids(state))) or "none"
            raise InputError(
                f"{code.label} (SHA-256 {code.sha256}) is not a function that this ledger pins: {listed}. "
                "Pass the file as it was then. Only `ledger replay` tries other metrics.",
                Code.SCORER_MISMATCH,
            )
        scorers[pinned.id] = UserScorer(pinned)
    return scorers
