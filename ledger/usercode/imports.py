"""Finding the modules that Python code imports from its own project. They are parsed, and not run."""

import ast
import importlib.util
import inspect
import os
import re
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NamedTuple

_OURS = Path(__file__).resolve().parent.parent
SCRIPT_EXTENSIONS = "py|sh|js|mjs|ts|rb|pl|jl|R"
_SCRIPT_NAME = re.compile(rf"(?<![\w./-])[\w./-]+\.({SCRIPT_EXTENSIONS})\b".encode())
_MODULE_TO_RUN = re.compile(rb"\s-m\s+(\w[\w.]*)")  # as in `python -m agent`
_QUOTED_PATH = re.compile(rb"""["']([\w./-]{2,200})["']""")


class _Import(NamedTuple):
    name: str  # with leading dots, if it is relative
    is_wildcard: bool = False  # it stands for every module of that package, as f"prompts.{style}" does


def own_modules(
    main: Path, source: bytes, package: str = "", loaded: Sequence[Any] = (), search_path: list[str] | None = None
) -> dict[str, Path]:
    """Return the file of each module that an `import` leads to, at any depth and inside functions too.

    `loaded` has the objects that the code is known to use. Without `search_path`, names resolve as they would in this
    process.
    """
    found: dict[str, Path] = {}
    seen = set()
    wanted = [package, *_names_imported(main, source, package, search_path), *_modules_of(loaded)]
    while wanted:
        name = wanted.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        wanted.append(name.rpartition(".")[0])  # its parent package runs first
        spec = _spec_of(name, search_path)
        if spec is None or not spec.has_location or spec.origin is None:
            continue
        file = Path(spec.origin).absolute()
        if file == main or not file.is_file() or not _is_own(file.resolve(), main.resolve()):
            continue
        found[name] = file
        if file.suffix == ".py":
            wanted += _names_imported(file, file.read_bytes(), spec.parent or "", search_path)
    return found


def script_dependencies(main: Path) -> list[Path]:
    """Return the scripts that a program names, and the modules that they import. The program is not loaded."""
    found = [main]
    for script in found:  # which grows
        source = script.read_bytes()
        if script.suffix == ".py":
            folders = [*_search_path_of(script, source), str(main.parent)]
            package = _package_of(script, main.parent)
            more = list(own_modules(script, source, package, search_path=folders).values())
        elif b"\0" not in source:
            places = (script.parent / path for path in _paths_of_scripts(source))
            more = [Path(os.path.abspath(place)) for place in places if os.path.isfile(place)]
        else:
            more = []
        found += [file for file in dict.fromkeys(more) if file not in found and _is_own(file.resolve(), main.resolve())]
    return found[1:]


def _package_of(script: Path, root: Path) -> str:
    """Return the package that a script would be in, if it were run as a module from `root`."""
    return ".".join(script.parent.relative_to(root).parts) if script.is_relative_to(root) else ""


def _paths_of_scripts(source: bytes) -> Iterator[str]:
    """Yield each path that a script may mean. A path often begins with a variable, as "$HERE/main.py" does."""
    for match in _SCRIPT_NAME.finditer(source):
        parts = os.fsdecode(match[0]).split("/")
        yield from ("/".join(parts[start:]) for start in range(len(parts)))
    for module in _MODULE_TO_RUN.findall(source):
        path = os.fsdecode(module).replace(".", "/")
        yield from (f"{path}.py", f"{path}/__main__.py")


def _search_path_of(script: Path, source: bytes) -> list[str]:
    """Guess a script's import path. One that changes `sys.path` may add its parent, or any folder that it names."""
    folders = [script.parent, *map(Path, filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    if b"sys.path" in source:
        names = [os.fsdecode(name) for name in _QUOTED_PATH.findall(source)]
        for start in script.parents[:2]:
            folders += [start, *(start / name for name in names)]
    return [os.path.abspath(folder) for folder in folders if os.path.isdir(folder)]


def _modules_of(objects: Sequence[Any]) -> Iterator[str]:
    for each in objects:
        if inspect.ismodule(each):
            yield each.__name__
        elif inspect.isfunction(each) or inspect.isclass(each):
            yield str(each.__module__)


def _names_imported(file: Path, source: bytes, package: str, search_path: list[str] | None) -> Iterator[str]:
    for each in _imports_in(source):
        with suppress(ImportError):  # a relative one, outside any package
            name = importlib.util.resolve_name(each.name, package)
            yield name
            if each.is_wildcard and not name:  # it could be any module beside this one
                yield from (f"{package}.{other.name}".lstrip(".") for other in iter_modules([str(file.parent)]))
            elif each.is_wildcard and (spec := _spec_of(name, search_path)):
                yield from (f"{name}.{inner.name}" for inner in iter_modules(spec.submodule_search_locations or []))


@lru_cache(maxsize=256)
def _imports_in(source: bytes) -> list[_Import]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # then it imports nothing
        return []
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [_Import(alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            inside = f"{base}." if node.module else base
            imports += [_Import(base), *(_Import(inside + alias.name) for alias in node.names)]
        elif isinstance(node, ast.Call) and node.args and _is_named(node.func, ("import_module", "__import__")):
            imports.append(_import_of(node.args[0]))
    return imports


def _import_of(name: ast.expr) -> _Import:
    """Return what a dynamic import may load. A computed name stands for every name with the same prefix."""
    start = name
    while True:
        match start:
            case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
                start = first
            case ast.Call(func=ast.Attribute(value=first, attr="format")):
                start = first
            case ast.Constant(value=str(text)) if start is name:
                return _Import(text)
            case ast.Constant(value=str(text)):
                return _Import(re.split("[%{]", text)[0].rpartition(".")[0], is_wildcard=True)
            case _:
                return _Import("", is_wildcard=True)


def _is_named(function: ast.expr, names: tuple[str, ...]) -> bool:
    return getattr(function, "attr", getattr(function, "id", None)) in names


def _spec_of(name: str, search_path: list[str] | None) -> ModuleSpec | None:
    """Find a module without running its parent packages, which `importlib.util.find_spec` would do."""
    package, _, _ = name.rpartition(".")
    if name.partition(".")[0] == "__main__":
        return None
    try:
        if package:
            parent = _spec_of(package, search_path)
            if parent is None or parent.submodule_search_locations is None:
                return None
            return _in_folders(name, list(parent.submodule_search_locations))
        return importlib.util.find_spec(name) if search_path is None else _in_folders(name, search_path)
    except (ImportError, ValueError):
        return None


def _in_folders(name: str, folders: list[str]) -> ModuleSpec | None:
    # By its last part alone: for a folder with no __init__.py, the finder would want its parent package loaded.
    spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
    if spec is not None:
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        spec.name = name
    return spec


def is_installed(file: Path) -> bool:
    """Return whether a file belongs to Python or to a library."""
    if "site-packages" in file.parts or "dist-packages" in file.parts:
        return True
    return any(file.is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), site.getusersitepackages()]
    return [_OURS, Path(sys.base_prefix, "DLLs"), *(Path(folder).resolve() for folder in folders)]


def _is_own(file: Path, main: Path) -> bool:
    """Return whether a file is the project's: not installed, nor in a library that is used from its own checkout."""
    if is_installed(file):
        return False
    checkout = _checkout_around(file)
    return (
        checkout is None or main.is_relative_to(checkout) or file.is_relative_to(_checkout_around(main) or main.parent)
    )


def _checkout_around(file: Path) -> Path | None:
    return next((folder for folder in file.parents if (folder / ".git").exists()), None)
