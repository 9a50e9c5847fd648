"""Folders that a sandboxed agent can read, and that are not stored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from ledger.kernel.bundles import Bundle, is_plain_path
from ledger.kernel.errors import InputError
from ledger.kernel.fields import Mount
from ledger.store.output import describe_private
from ledger.store.workspace import Workspace
from ledger.usercode.pinning import absolute

AGENT_FOLDER = "/agent"  # in the sandbox, where the bundle is and the agent starts
OUR_FOLDER = "/run/eval-ledger"  # in the sandbox, where this package is
MEMORY_FOLDER = f"{OUR_FOLDER}/agent-memory"
MAX_MOUNTS = 32
_RESERVED = ("/proc", "/sys", "/dev", AGENT_FOLDER, OUR_FOLDER)


def checked_folders(given: Iterable[str | os.PathLike[str]], workspace: Workspace) -> list[Path]:
    """Check the folders that a user names with --mount."""
    folders = list(dict.fromkeys(map(absolute, given)))
    if len({folder.name for folder in folders}) < len(folders):
        raise InputError("two mounts have the same name, by which an auditor gives them. Rename one.")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. --mount takes a folder, and --include a file too.")
        if workspace.path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"the mount {folder} holds the ledger. Mount only what the agent needs.")
        if any(_overlap(folder.resolve(), Path(reserved)) for reserved in _RESERVED):
            raise InputError(f"{folder} cannot be mounted, since the sandbox has its own. Use another folder.")
        _refuse_private_files(folder)
    return folders


def _refuse_private_files(folder: Path) -> None:
    def refuse_a_closed_folder(error: OSError) -> None:
        if os.access(error.filename, os.X_OK):  # its files cannot be listed, but can be opened by name
            raise InputError(f"cannot look into {error.filename}: {error.strerror}. Mount only what the agent needs.")

    for parent, _, names in os.walk(folder, onerror=refuse_a_closed_folder):
        for name in names:
            with suppress(OSError):  # then the agent cannot read it either
                if kind := describe_private(Path(parent, name)):
                    raise InputError(f"the mount {folder} holds {Path(parent, name)}, which is {kind}. Move that out.")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def place_of(folder: Path, recorded: Sequence[Mount]) -> Path:
    """Return a folder's path in the sandbox. That is its own, unless the study has moved since the run began."""
    for mount in recorded:
        place = Path(mount.path)
        is_at_the_same_relative_path = mount.beside is not None and folder.as_posix().endswith(f"/{mount.beside}")
        if place.name == folder.name and (is_at_the_same_relative_path or not place.exists()):
            return place
    return folder


def mounts_for(places: Mapping[Path, Path], root: Path, bundle: Bundle) -> dict[Mount, Path]:
    """Return this machine's folder for each mount. `places` has the place of each folder in the sandbox."""
    mounted = {_mount_of(folder, place, root, bundle): folder for folder, place in places.items()}
    if problem := problem_with(list(mounted), bundle):
        raise InputError(f"{problem}. Fix --mount.")
    return mounted


def _mount_of(folder: Path, place: Path, root: Path, bundle: Bundle) -> Mount:
    """A mount under the bundle's root can also be read by its relative path, unless it would hide a file."""
    if folder.parent.is_relative_to(root):
        beside = folder.relative_to(root).as_posix()
        if _fits_beside(beside, bundle):
            return Mount(path=str(place), beside=beside)
    return Mount(path=str(place))


def _fits_beside(beside: str, bundle: Bundle) -> bool:
    return is_plain_path(beside) and not any(_overlap(Path(beside), Path(file.path)) for file in bundle.files)


def problem_with(mounts: Sequence[Mount], bundle: Bundle) -> str | None:
    """Check the mounts' paths in the sandbox. In a reproduction they come from the ledger, and may be anything."""
    if len(mounts) > MAX_MOUNTS:
        return f"there are over {MAX_MOUNTS} mounts"
    for mount in mounts:
        is_plain = mount.path.startswith("/") and is_plain_path(mount.path[1:])
        if not is_plain or any(_overlap(Path(mount.path), Path(reserved)) for reserved in _RESERVED):
            return f"{mount.path!r:.200} is no place for a mount"
        if mount.beside is not None and not _fits_beside(mount.beside, bundle):
            return f"the mount {mount.path} would hide the bundle's files"
    for one, other in permutations(mounts, 2):
        is_beside_too = one.beside and other.beside and Path(one.beside).is_relative_to(other.beside)
        if is_beside_too or Path(one.path).is_relative_to(other.path):
            return f"the mount {one.path} lies inside {other.path}"
    return None


def stand_ins(mounts: Sequence[Mount], folders: Sequence[Path]) -> dict[Mount, Path]:
    """Find the auditor's folder of the same name, for each recorded mount that has one."""
    by_name = {folder.name: folder for folder in folders}
    return {mount: by_name[Path(mount.path).name] for mount in mounts if Path(mount.path).name in by_name}
