"""From an agent's files to its bundle, and back."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ledger.agents.program import CommandLine
from ledger.kernel.bundles import FILE_TIME, MAX_FILES, Bundle, BundledFile, PythonEntry, path_problem
from ledger.kernel.decoding import explain
from ledger.kernel.errors import InputError
from ledger.kernel.fields import ENTRY_KIND, AgentPins, Mount, digest
from ledger.sandbox import system
from ledger.usercode.loading import UserCode
from ledger.usercode.pinning import Paths, absolute, files_in, refuse_if_private

MAX_SIZE = 16 << 20  # bytes in all of a bundle's files
_TOO_MUCH = f"a bundle has at most {MAX_SIZE >> 20} MiB in {MAX_FILES:,} files. Include less, or use --mount."


class CollectedBundle(NamedTuple):
    bundle: Bundle
    root: Path  # the folder that its paths start from

    @property
    def paths(self) -> list[Path]:
        """The paths of its files on this machine."""
        return [self.root / file.path for file in self.bundle.files]


def bundle_of_a_function(found: UserCode, include: Paths) -> CollectedBundle:
    main = absolute(found.file)
    own = [main]
    if found.module is not None:  # it cannot be imported without the packages around it
        packages = main.parents[: packages_around(found.module, main)]
        own += [package / "__init__.py" for package in packages if (package / "__init__.py").is_file()]
        import_root = main.parents[len(packages)]
    else:
        import_root = main.parent
    root, files = _gathered(own, include, import_root)
    return CollectedBundle(
        _bundle({"function": found.name, "module": found.module}, main.relative_to(root).as_posix(), files), root
    )


def packages_around(module: str, file: PurePath) -> int:
    return module.count(".") + 1 if file.name == "__init__.py" else module.count(".")


def bundle_of_a_program(command: CommandLine, include: Paths, mounts: dict[Path, Path]) -> CollectedBundle:
    """`mounts` has the place in the sandbox of each folder."""
    main = absolute(command.file_to_pin)
    is_there_already = system.is_within(main, [*system.readable(), *mounts])
    root, files = _gathered([] if is_there_already else [main], include, None)
    paths = {file.path for file in files}

    def in_the_sandbox(word: str) -> str | None:
        """The word's path in the bundle, if it names a file or a folder there."""
        if os.path.exists(word) and absolute(word).is_relative_to(root):
            relative = absolute(word).relative_to(root).as_posix()
            if any(path == relative or path.startswith(f"{relative}/") for path in paths):
                return f"./{relative}" if relative.startswith("-") else relative
        return None

    program = absolute(command.program)
    if os.sep not in command.first:
        first = command.first
    elif program.parent == Path(sys.executable).parent:  # the auditor's Python lies elsewhere
        first = "python3" if program.samefile(sys.executable) else program.name
    elif relative := in_the_sandbox(command.program):
        first = f"./{relative}"
    else:
        first = str(program)
        for folder, place in mounts.items():
            if program.is_relative_to(folder):
                first = str(place / program.relative_to(folder))
    words = [first, *(in_the_sandbox(word) or word for word in command.arguments)]
    in_the_bundle = None if is_there_already else main.relative_to(root).as_posix()
    return CollectedBundle(_bundle({"words": words}, in_the_bundle, files), root)


def _bundle(entry: dict[str, Any], main: str | None, files: list[BundledFile]) -> Bundle:
    try:
        return Bundle.model_validate({"entry": entry, "main": main, "files": files})
    except ValueError as error:
        raise InputError(f"the agent cannot be bundled ({explain(error)}). Check --agent.") from None


def _gathered(own: list[Path], include: Paths, import_root: Path | None) -> tuple[Path, list[BundledFile]]:
    """The root is the current folder if that holds them all, so that relative paths stay as they are."""
    named = [*own, *map(absolute, include)]
    folders = [path if path == Path.cwd() else path.parent for path in named]
    if import_root is not None:
        folders.append(import_root)
    if all(folder.is_relative_to(Path.cwd()) for folder in folders):
        root = Path.cwd()
    else:
        root = Path(os.path.commonpath(folders))

    files: dict[Path, BundledFile] = {}
    room = MAX_SIZE
    try:
        for path in (file for each in named for file in files_in(each)):
            if path not in files:
                room -= path.stat().st_size
                if len(files) == MAX_FILES or room < 0:
                    raise InputError(f"with {path}, the bundle is too large: {_TOO_MUCH}")
                files[path] = _bundled(path, root)
    except OSError as error:
        raise InputError(f"cannot put {error.filename} into the bundle: {error.strerror}. Check --include.") from None
    return root, sorted(files.values(), key=lambda file: file.path)


def _bundled(path: Path, root: Path) -> BundledFile:
    relative = path.relative_to(root).as_posix()
    refuse_if_private(path)
    if problem := path_problem(relative) if path.is_file() else "is no plain file":
        raise InputError(f"{path} {problem}. Leave it out of the bundle.")
    return BundledFile(path=relative, executable=os.access(path, os.X_OK), content=path.read_bytes())


def pins_of(bundle: Bundle, stored: bytes, mounts: Sequence[Mount], config: dict[str, Any] | None) -> AgentPins:
    if isinstance(bundle.entry, PythonEntry):
        kind = "python"
        name = f"{Path(bundle.main or '').name}:{bundle.entry.function}"
    else:
        kind = "command"
        name = shlex.join(bundle.entry.words)
    source = bundle.main_source
    return AgentPins(
        kind=kind,
        name=name,
        sha256=None if source is None else digest(source),
        config=config,
        bundle=sha256(stored).hexdigest(),
        mounts=tuple(mounts),
    )


def pins_of_entry(stored: bytes, mounts: Sequence[Mount]) -> AgentPins:
    """They say nothing of its code, which a published copy withholds."""
    bundle = sha256(stored).hexdigest()
    return AgentPins(kind=ENTRY_KIND, name=name_of_entry(bundle), bundle=bundle, mounts=tuple(mounts))


def name_of_entry(hash_of_file: str) -> str:
    return f"{ENTRY_KIND}:{hash_of_file[:12]}"


def write_files(bundle: Bundle, folder: Path) -> None:
    """Write the bundle's files into a folder that is new or empty."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in bundle.files:
        path = folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as opened:
            opened.write(file.content)
        path.chmod(0o755 if file.executable else 0o644)
        with suppress(OSError):
            os.utime(path, (FILE_TIME, FILE_TIME))
