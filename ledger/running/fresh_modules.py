"""Seeing to it that an agent in this process runs the modules that are pinned. Python keeps each as it first was."""

import ast
import importlib
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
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
        own_name = code.module or code.module_of_what_was_given()
        named = {own_name: Path(code.file)} if own_name else {}
        for name, file in (modules | named).items():
            now = _Seen(file, hash_of_file(file))
            if code.given is None and (name in _of_agents or name not in before):
                _of_agents[name] = code.folder, now
            elif name in sys.modules:
                _require_as_imported(name, now, modules)
        return modules


def _require_as_imported(name: str, now: _Seen, own: dict[str, Path]) -> None:
    module = sys.modules[name]
    spec = getattr(module, "__spec__", None)  # a reload makes a new one
    earlier_spec, earlier = _of_the_host.get(name, (None, now))
    advice = "Reload it with importlib.reload, or start Python again."
    if (earlier_spec is spec and earlier != now) or (_is_recent(now.file) and _differs_from(module, now.file)):
        raise InputError(f"{now.file} has been edited since this process imported it. {advice}")
    if taken := _taken_before_a_reload(module, now.file, own):
        raise InputError(f"{now.file} still has {taken} as it was before that module was reloaded. {advice}")
    _of_the_host[name] = spec, now


def _is_recent(file: Path) -> bool:
    """Whether it may have been written since this process began."""
    import psutil  # slow to load

    return file.suffix == ".py" and file.stat().st_mtime >= float(psutil.Process().create_time()) - 1


def _differs_from(module: ModuleType, file: Path) -> bool:
    """Python keeps no copy of what it imported. So this goes by the module's functions and its plain constants."""
    try:
        source = file.read_bytes()
        compiled = list(_code_in(compile(source, str(file), "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return True
    names = {code.co_qualname for code in compiled}
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    for each in [*vars(module).values(), *(member for owner in classes for member in vars(owner).values())]:
        code = each.__code__ if inspect.isfunction(each) else None
        if code and code.co_filename == module.__file__ and code.co_qualname in names and code not in compiled:
            return True
    for name, value in _set_once(ast.parse(source)).items():
        if isinstance(value, ast.Constant) and value.value is not None and vars(module).get(name) != value.value:
            return True
    return False


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def _set_once(tree: ast.Module) -> dict[str, ast.expr]:
    """The names that are given a value at the top of a module, and nowhere else."""
    stores = Counter(
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    values = {}
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if stores[name] == 1:
                values[name] = value
    return values


def _taken_before_a_reload(module: ModuleType, file: Path, own: dict[str, Path]) -> str | None:
    """A name from `from MODULE import NAME` that no longer stands for what that module has."""
    edited = {name for name, its_file in own.items() if name in sys.modules and _is_recent(its_file)}
    if not edited or file.suffix != ".py":
        return None
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            for alias in statement.names if origin in edited else []:
                ours = vars(module).get(alias.asname or alias.name)
                theirs = vars(sys.modules[origin]).get(alias.name)
                if ours is not theirs and isinstance(theirs, str | int | float | FunctionType):
                    return f"{origin}.{alias.name}"
    return None
