"""What a sandbox can read of this machine: the system's programs and libraries, and this Python's.

Python cannot save compiled modules there. So packages that uv installed without --compile-bytecode are compiled again
in every case.
"""

import os
import platform
import site
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import ledger
from ledger.kernel.errors import InputError
from ledger.store.keys import home
from ledger.store.workspace import Workspace

PACKAGE = Path(ledger.__file__).parent
# Never the whole of /usr, /etc or a prefix: people keep projects in /usr/src, and make a venv of the project's folder.
_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_OTHERS = ("/usr/share", "/usr/local/share", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs")
_OTHERS_ON_FEDORA = ("/etc/pki/tls/certs", "/etc/pki/ca-trust/extracted")


def user_packages() -> list[str]:
    """Return the folder of `pip install --user`, if this Python uses it."""
    folder = site.getusersitepackages()
    return [folder] if folder in sys.path else []


def readable() -> list[Path]:
    """List the readable paths. The folder that an editable install points at is not among them."""
    interpreters = str(Path(sys.executable).resolve().parent.parent)
    prefixes = ["/usr", "/usr/local", "/", interpreters, sys.base_prefix, sys.prefix]
    paths = [Path(prefix, part) for prefix in prefixes for part in _PARTS]
    paths += [Path(sys.prefix, "pyvenv.cfg"), *map(Path, (*_OTHERS, *_OTHERS_ON_FEDORA, *user_packages()))]
    return [path for path in dict.fromkeys(paths) if path.exists()]


def is_within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def links_to_the_interpreter() -> list[Path]:
    """A venv's `python` can lead through links that lie outside every prefix."""
    links = []
    path = Path(sys.executable)
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        links.append(path)
    return [link for link in links if not is_within(link, readable())]


def search_path(mounts: list[str]) -> str:
    """Return the sandbox's PATH. A mounted runtime comes before the system's."""
    folders = [os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"]
    return ":".join([*(f"{mount}/bin" for mount in mounts), *folders])


def package_folders() -> list[Path]:
    """Return the folders in which this Python's packages lie, its own first, and those of the Python behind a venv."""
    folders = [sysconfig.get_path("purelib"), *user_packages(), *site.getsitepackages([sys.prefix, sys.base_prefix])]
    places: dict[Path, Path] = {}
    for folder in map(Path, folders):
        if folder.is_dir() and is_within(folder, readable()):
            places.setdefault(folder.resolve(), folder)  # lib64 may be a link to lib
    return list(places.values())


def versions(*, has_own_packages: bool = False) -> dict[str, str]:
    """Return the version of Python, and of each package in its environment, unless the agent has its own instead."""
    found = {"python": platform.python_version()}
    if has_own_packages:
        return found
    for package in distributions(path=[*user_packages(), *site.getsitepackages()]):
        about = package.metadata
        if "Name" in about and "Version" in about:
            found.setdefault(about["Name"].lower().replace("_", "-"), about["Version"])
    return dict(sorted(found.items()))


def refuse_readable_ledger(workspace: Workspace) -> None:
    folders = [path.resolve() for path in readable()]
    for path in (workspace.path, workspace.key_path or home()):
        if is_within(path.resolve(), folders):
            raise InputError(f"{path} lies among the system's or Python's files, which the sandbox can read. Move it.")
