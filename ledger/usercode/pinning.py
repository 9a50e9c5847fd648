"""The files of an agent that is not sandboxed: the modules that it imports from its project, and each --include."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ledger.kernel.errors import InputError
from ledger.store.output import describe_private
from ledger.usercode.imports import is_installed
from ledger.verdict.agent_file import hash_of_file

MAX_PINNED = 1000  # files, whose names and hashes must fit in one event

Paths = Sequence[str | os.PathLike[str]]


def absolute(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path with its symlinks unresolved, since that is how the agent names it."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def files_in(path: Path, within: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under a path, following symlinks. Hidden ones, such as .env, count only if named themselves."""
    if not path.is_dir():
        yield path
    elif path.resolve() not in within:
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and not inner.name.endswith(("__pycache__", ".pyc")):
                yield from files_in(inner, (*within, path.resolve()))


def refuse_if_private(path: Path) -> None:
    if kind := describe_private(path.resolve()):
        raise InputError(f"the agent would be given {path}, which is {kind}. Include only what it needs.")


class PinnedFiles:
    """The hashes of an agent's files. `main` has a separate pin, and is watched only if each case reads it again."""

    def __init__(self, main: Path | None, modules: Iterable[Path], include: Paths, *, reads_main_anew: bool) -> None:
        self.main = main if main is not None and main.is_file() and not is_installed(main.resolve()) else None
        folder = self.main.parent if self.main else Path.cwd()
        names = {file: _relative(file, folder) for file in modules}
        try:
            for given in include:
                # The study's folder may move. What lies elsewhere, and was named by its full path, stays where it is.
                path = absolute(given)
                is_near = path.is_relative_to(Path.cwd()) or path.is_relative_to(folder)
                stays = os.path.isabs(os.path.expanduser(given)) and not is_near
                for file in files_in(path):
                    refuse_if_private(file)
                    names.setdefault(file, file.as_posix() if stays else _relative(file, folder))
                    if len(names) > MAX_PINNED:
                        raise InputError(f"with {file}, the agent has over {MAX_PINNED:,} files. Include fewer.")
            if self.main in names:
                del names[self.main]
            watched = [*names, self.main] if self.main and reads_main_anew else list(names)
            self._stamps = {file: _stamp(file) for file in watched}
            self._hashes = {file: hash_of_file(file) for file in watched}
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}. Check --include.") from None
        self.pins = dict(sorted((name, self._hashes[file]) for file, name in names.items())) or None
        self.paths = [*names, self.main] if self.main else list(names)

    def changed(self) -> Path | None:
        """Return a file that has changed since it was pinned, or None."""
        for file, pinned in self._hashes.items():
            try:
                stamp = _stamp(file)
                if stamp != self._stamps[file] and hash_of_file(file) != pinned:
                    return file
            except FileNotFoundError:
                return file
            self._stamps[file] = stamp
        return None


def _relative(file: Path, folder: Path) -> str:
    if file.drive != folder.drive:
        return file.as_posix()
    return Path(os.path.relpath(file, folder)).as_posix()


def _stamp(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
