"""Making sure that an agent in this process runs its modules as they are pinned, although Python caches imports.

Where Python writes no .pyc files, an edit before the first run is noticed only if it changes a function or a plain
constant. A value that the host program sets in a module is not pinned at all, and belongs in the run's config.
"""

import ast
import importlib
import inspect
import re
import struct
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ledger.kernel.errors import InputError
from ledger.usercode.loading import UserCode, forget_loaded_files, unwrapped
from ledger.verdict.agent_file import hash_of_file


class _FileVersion(NamedTuple):
    file: Path
    hash: str

    @property
    def is_stale(self) -> bool:
        return not self.file.is_file() or hash_of_file(self.file) != self.hash


class _HostModule(NamedTuple):
    spec: object  # of one import of a module. A reload makes a new one
    version: _FileVersion
    is_stale: bool


_LOCK = threading.RLock()
_agent_modules: dict[
    str, tuple[str | None, _FileVersion]
] = {}  # the modules that an agent brought in, with that agent's folder
_host_modules: dict[str, _HostModule] = {}  # those that the host program had imported itself


def load_fresh(code: UserCode) -> dict[str, Path]:
    """Load the code as it now is on disk, and return its own modules. Raise if the host program has a stale one."""
    with _LOCK:
        # A module of another folder would shadow this agent's own of the same name.
        if code.given is None and any(at != code.folder or version.is_stale for at, version in _agent_modules.values()):
            for name in _agent_modules:
                sys.modules.pop(name, None)
            _agent_modules.clear()
            forget_loaded_files()
        importlib.invalidate_caches()
        before = set(sys.modules)
        modules = code.own_modules()
        own_name = code.module or code.defining_module()
        named = {own_name: Path(code.file)} if own_name else {}
        for name, file in (modules | named).items():
            now = _FileVersion(file, hash_of_file(file))
            if code.given is None and (name in _agent_modules or name not in before):
                _agent_modules[name] = code.folder, now
            elif name in sys.modules:
                _require_as_imported(name, now, modules | named)
        if own_name and code.given is not None and _is_recent(Path(code.file)):
            _require_current_function(code)
        return modules


def _require_as_imported(name: str, now: _FileVersion, own: dict[str, Path]) -> None:
    module = sys.modules[name]
    spec = getattr(module, "__spec__", None)
    earlier = _host_modules.get(name)
    if earlier is not None and earlier.spec is spec:
        is_stale = earlier.is_stale or earlier.version != now
    elif earlier is not None and earlier.version == now:  # it has been reloaded from this very source
        is_stale = False
    else:
        is_stale = _is_recent(now.file) and _seems_edited(module, now.file, own)
    if earlier is None or earlier.spec is not spec or is_stale:
        _host_modules[name] = _HostModule(spec, now, is_stale)
    advice = "Reload it with importlib.reload, or start Python again."
    if is_stale:
        raise InputError(f"{now.file} has been edited since this process imported it. {advice}")
    if taken := _stale_import(module, now.file, own):
        raise InputError(f"{now.file} still has {taken} as it was before that module was reloaded. {advice}")


def _require_current_function(code: UserCode) -> None:
    """Raise if the function dates from before a reload: an old name or object keeps the old code."""
    given = unwrapped(code.given).function
    owner = getattr(given, "__self__", given)
    if _has_other_code([getattr(given, "__func__", given), type(owner)], Path(code.file)):
        raise InputError(f"this {code.label} was made before {code.file} was edited. Take it from the reloaded module.")


def _is_recent(file: Path) -> bool:
    """Return whether a file may have been written since this process began."""
    import psutil  # slow to load

    return file.suffix == ".py" and file.stat().st_mtime >= float(psutil.Process().create_time())


def _seems_edited(module: ModuleType, file: Path, own: dict[str, Path]) -> bool:
    """Python keeps no copy of the source that it imported, but its .pyc file has the source's time and size."""
    if _has_other_code(list(vars(module).values()), file):
        return True
    compiled = Path(getattr(module, "__cached__", None) or "")
    if sys.dont_write_bytecode or not compiled.is_file():
        return _has_other_constants(module, file, own)
    is_by_hash, time, size = struct.unpack_from("<3I", compiled.read_bytes(), 4)
    return not is_by_hash and (time, size) != (int(file.stat().st_mtime), file.stat().st_size)


def _has_other_code(objects: list[Any], file: Path) -> bool:
    """Return whether any of these functions, or a method of these classes, differs from the file's current code."""
    try:
        current = list(_code_in(compile(file.read_bytes(), str(file), "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return True
    names = {code.co_qualname for code in current}
    members = [member for each in objects if inspect.isclass(each) for member in vars(each).values()]
    for function in map(inspect.unwrap, filter(inspect.isfunction, [*objects, *members])):
        code = getattr(function, "__code__", None)
        if code and Path(code.co_filename).absolute() == file and code.co_qualname in names and code not in current:
            return True
    return False


def _has_other_constants(module: ModuleType, file: Path, own: dict[str, Path]) -> bool:
    """Compare constants with the file. Skip those that the agent may set, as in `settings.MODEL = "large"`."""
    sources = b"\n".join(each.read_bytes() for each in {file, *own.values()})
    if b"globals()" in sources:
        return False
    for name, value in _set_once(ast.parse(file.read_bytes())).items():
        is_set_elsewhere = re.search(rb"\.%b\s*=[^=]" % name.encode(), sources)
        if (
            isinstance(value, ast.Constant)
            and not is_set_elsewhere
            and vars(module).get(name, value.value) != value.value
        ):
            return True
    return False


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def _set_once(tree: ast.Module) -> dict[str, ast.expr]:
    """Return the names that are assigned at the top level of a module, and nowhere else."""
    stores = Counter(
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    values = {}
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if stores[name] == 1:
                values[name] = value
    return values


def _stale_import(module: ModuleType, file: Path, own: dict[str, Path]) -> str | None:
    """Return a name from `from MODULE import NAME` that no longer has the value that the module has, or None."""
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
