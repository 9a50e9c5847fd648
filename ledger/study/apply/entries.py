"""Expanding a table whose agent is a folder of bundles into one table for each entry."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ledger.kernel.errors import InputError
from ledger.kernel.fields import ENTRY_KIND
from ledger.kernel.text import some
from ledger.results import Notes
from ledger.settings.runs import entry_path
from ledger.study.apply import matrix

_FACTOR = "entry"
_SLOT = "{entry}"
_SUFFIX = ".bundle"


def folder_of(name: str, table: Mapping[str, Any]) -> Path | None:
    """Return the folder of entries that a table of runs names, if it does."""
    path = entry_path(table.get("agent", ""))
    if path is None or path.is_dir():
        return path
    if _SLOT in name and _FACTOR not in matrix.checked(table.get("matrix", {})):
        raise InputError(f"there is no folder {path}. Check its path, which starts from the study file's folder.")
    return None


def expand(name: str, table: Mapping[str, Any], folder: Path, notes: Notes) -> Iterator[matrix.Combination]:
    """The entries are one more factor of the table's matrix, which is not recorded as one."""
    if _SLOT not in name:
        raise InputError(f'each entry needs a name of its own. Put {_SLOT} in the heading, as in [runs."{_SLOT}"].')
    files = _entries_in(folder, notes)
    factors = matrix.checked(table.get("matrix", {})) | {_FACTOR: list(files)}
    for combination in matrix.expand(name, {**table, "agent": _SLOT, "matrix": factors}):
        combination.options["agent"] = f"{ENTRY_KIND}:{files[combination.factors.pop(_FACTOR)]}"
        yield combination


def _entries_in(folder: Path, notes: Notes) -> dict[str, Path]:
    """Return each entry's file, by its name without the suffix. One that is damaged counts if it has our suffix."""
    from ledger.sandbox.contest import read_entry  # httpx is slow to load

    files: dict[str, Path] = {}
    others = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_file() or (path.suffix != _SUFFIX and read_entry(path) is None):
            others.append(path.name)
        elif not path.stem.isprintable():
            raise InputError(f"{path.name!r} in {folder} cannot name a run. Rename it.")
        elif path.stem in files:
            raise InputError(f'{files[path.stem]} and {path} would both be the entry "{path.stem}". Rename one.')
        else:
            files[path.stem] = path
    if not files:
        raise InputError(f"{folder} has no entry. Put the files of `ledger pack` there, as NAME{_SUFFIX}.")
    if others:
        notes.warn(f"{folder} also has {some(others)}, which `ledger pack` did not write. Those are no entries.")
    return files
