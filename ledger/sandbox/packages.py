"""An agent's own Python packages: pinning their versions, and installing them where only the sandbox uses them.

uv does both. It is given names, versions and hashes alone, and takes only wheels, from this machine's own index. A
wheel is unpacked and compiled, and none of its code runs.

The index is UV_DEFAULT_INDEX, else pip's `index-url`, else the user's uv settings, else PyPI. What is installed has no
limit on its size, and stays in the user's cache, under eval-ledger/environments. That can be deleted while nothing
runs.
"""

import os
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from platformdirs import user_cache_path
from uv import find_uv_bin

from ledger.kernel.bundles import MAX_PINS, Packages, Pin
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.kernel.text import count
from ledger.results import announce
from ledger.sandbox.requirements import OUR_NAME
from ledger.store.locks import remove_abandoned_scratch, scratch_folder

_OLDEST_PYTHON = "3.11"  # on which this package runs. Pins hold for it and every later one, on every system
# A function shares its process with our worker, which imports these. So it cannot have older ones. A program can.
_WORKER_NEEDS = (
    "genai-prices",
    "kingfisher-secret-scanner",
    "orjson",
    "pydantic",
    "python-dateutil",
    "python-dotenv",
    "time-machine",
    "typing-extensions",
)
_NOT_ON_THE_INDEX = ("No solution found", "Hash mismatch")  # in uv's errors
_ON_EVERY_INDEX = "pip"
_LONGEST_ERROR = 1000  # characters


def pin(declared: Sequence[str], *, shares_our_process: bool) -> Packages:
    """Choose a version of each declared package, and of all that those need."""
    if not declared:
        return Packages(declared=[], pins=[])
    ours = [str(each) for each in _requirements_of(OUR_NAME) if canonicalize_name(each.name) in _WORKER_NEEDS]
    with _draft() as folder:
        (folder / "constraints.txt").write_text("\n".join(ours if shares_our_process else []))
        options = ["--universal", "--python-version", _OLDEST_PYTHON, "--constraints", "constraints.txt"]
        lock = _uv(["compile", *options, "--generate-hashes", "--format", "pylock.toml", "-"], declared, folder)
    if lock.returncode != 0:
        raise _error("the agent's packages cannot be pinned", lock)

    pins = []
    for package in tomllib.loads(lock.stdout).get("packages", []):
        hashes = sorted({wheel["hashes"]["sha256"] for wheel in package["wheels"] if "sha256" in wheel["hashes"]})
        if package["name"] != OUR_NAME:
            pins.append(
                Pin(name=package["name"], version=package["version"], marker=package.get("marker"), hashes=hashes)
            )
    if len(pins) > MAX_PINS:
        raise InputError(f"the agent needs over {MAX_PINS:,} packages. Declare only those that it imports.")
    return Packages(declared=list(declared), pins=pins)


def installable(versions: Mapping[str, object]) -> list[Pin]:
    """Return pins for those of these versions that the index has as wheels. A whole environment may have others."""
    pins = []
    for name, version in list(versions.items())[:MAX_PINS]:
        if name not in ("python", OUR_NAME):
            with suppress(ValueError):  # they come from a ledger, and may be anything
                pins.append(Pin(name=canonicalize_name(name), version=str(Version(str(version))), hashes=[]))
    if is_installed(pins) or _is_on_the_index([_as_line(each) for each in pins]):
        return pins
    found = [each for each in pins if _is_on_the_index([_as_line(each)])]
    if not found:
        raise Unavailable(Code.NO_SERVICE, "your package index has none of the run's packages. Check its address.")
    return found


def is_installed(pins: Sequence[Pin]) -> bool:
    lines = _lines_for_this_system(pins)
    return not lines or _folder_for(lines).is_dir()


def install(pins: Sequence[Pin]) -> Path:
    """Return the folder that has these packages, and install them there first if need be.

    Raise InputError if the pins are at fault, and Unavailable if this machine or its index may be.
    """
    lines = _lines_for_this_system(pins)
    folder = _folder_for(lines)
    if folder.is_dir():
        return folder
    with _draft() as draft:
        (draft / "packages").mkdir()
        if lines:
            announce(f"Installing {count(len(lines), 'package')} for the sandbox.")
            options = ["--target", "packages", "--no-deps", "--compile-bytecode", "--link-mode", "hardlink"]
            ended = _uv(["install", *options, "--requirements", "-"], lines, draft)
            if ended.returncode != 0:
                raise _error("the agent's packages cannot be installed", ended)
        try:
            (draft / "packages").rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process was first
                raise
    return folder


def lent_to_the_worker(folder: Path) -> list[Path]:
    """Return this Python's files and folders for what our worker imports, where the agent has no copy of its own."""
    own = {canonicalize_name(path.name.partition("-")[0]) for path in folder.glob("*.dist-info")}
    lent: dict[Path, None] = {}
    wanted = list(_WORKER_NEEDS)
    for name in wanted:  # which grows
        if name in own:
            continue
        with suppress(PackageNotFoundError):
            package = distribution(name)
            tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
            lent |= dict.fromkeys(Path(str(package.locate_file(top))) for top in sorted(tops))
            wanted += sorted({canonicalize_name(each.name) for each in _requirements_of(name)} - set(wanted))
    return list(lent)


def _requirements_of(name: str) -> list[Requirement]:
    """Return what an installed package needs on this system, without its extras."""
    listed = [Requirement(each) for each in distribution(name).requires or ()]
    return [each for each in listed if each.marker is None or each.marker.evaluate({"extra": ""})]


def _lines_for_this_system(pins: Sequence[Pin]) -> list[str]:
    """A marker is a stranger's free text. So it is evaluated here, and uv never sees it."""
    try:
        return sorted(_as_line(each) for each in pins if each.marker is None or Marker(each.marker).evaluate())
    except (ValueError, KeyError, RecursionError):
        raise InputError("the agent's packages cannot be installed: a version or a marker is malformed.") from None


def _as_line(package: Pin) -> str:
    return " ".join(
        [f"{package.name}=={Version(package.version)}", *(f"--hash=sha256:{each}" for each in package.hashes)]
    )


def _cache() -> Path:
    return user_cache_path(OUR_NAME) / "environments"


def _folder_for(lines: Sequence[str]) -> Path:
    described = "\n".join([str(sysconfig.get_config_var("SOABI")), *lines])
    return _cache() / sha256(described.encode()).hexdigest()[:32]


def _draft() -> AbstractContextManager[Path]:
    """Make a new folder in the cache. uv starts there, so that it reads no settings that came with an agent."""
    _cache().mkdir(parents=True, exist_ok=True)
    remove_abandoned_scratch(_cache())
    return scratch_folder(_cache())


def _is_on_the_index(lines: Sequence[str]) -> bool:
    with _draft() as folder:
        ended = _uv(["compile", "--no-deps", "-"], lines, folder)
    if ended.returncode != 0 and not _lacks_a_package(ended):
        raise _index_error("the package index cannot be asked", ended)
    return ended.returncode == 0


def _lacks_a_package(ended: "subprocess.CompletedProcess[str]") -> bool:
    return any(sign in ended.stderr for sign in _NOT_ON_THE_INDEX)


def _error(problem: str, ended: "subprocess.CompletedProcess[str]") -> LedgerError:
    """An index at the wrong address lacks every package, and that is not the agent's fault."""
    if _lacks_a_package(ended) and _is_on_the_index([_ON_EVERY_INDEX]):
        return InputError(f"{problem}: {_said(ended)}. Each must be on your package index, as a wheel.")
    return _index_error(problem, ended)


def _index_error(problem: str, ended: "subprocess.CompletedProcess[str]") -> Unavailable:
    advice = "Check the network and your package index (UV_DEFAULT_INDEX, or pip's index-url), and repeat the command."
    return Unavailable(Code.NO_SERVICE, f"{problem}: {_said(ended)}. {advice}")


def _said(ended: "subprocess.CompletedProcess[str]") -> str:
    return " ".join(ended.stderr.split())[:_LONGEST_ERROR].rstrip(".")


def _uv(words: Sequence[str], lines: Sequence[str], folder: Path) -> "subprocess.CompletedProcess[str]":
    # uv starts Python to compile the files. With a PYTHONPATH such as ".", that could import one of them.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    if not variables.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} and (index := _index_of_pip(folder)):
        variables["UV_DEFAULT_INDEX"] = index
    command = [find_uv_bin(), "pip", *words, "--only-binary", ":all:", "--python", sys.executable]
    command += ["--quiet", "--color", "never"]
    return subprocess.run(
        command,
        input="\n".join(lines),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        cwd=folder,
        env=variables,
    )


def _index_of_pip(folder: Path) -> str:
    """uv reads none of pip's settings, which is where most people name their index."""
    if "PIP_INDEX_URL" in os.environ:
        return os.environ["PIP_INDEX_URL"]
    command = [sys.executable, "-I", "-m", "pip", "config", "get", "global.index-url"]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder).stdout.strip()
