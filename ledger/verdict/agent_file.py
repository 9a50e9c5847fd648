"""The gate's demand that its run pinned exactly the agent whose files the auditor holds."""

from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path, PurePosixPath

from ledger.kernel import formats
from ledger.kernel.bundles import Bundle, decode_bundle, decode_entry, encode_bundle
from ledger.kernel.fields import digest
from ledger.kernel.state import Run, State
from ledger.kernel.text import some


def why_not_pinned(state: State, run: Run, path: Path) -> str | None:
    """Return the reason, or None if the path is the run's source file or prompt and all its other files match too."""
    agent = run.agent
    try:
        if agent.is_entry:
            return _why_not_its_entry(run, path)
        if agent.bundle is not None:
            return _why_not_its_bundle(run, state.blob(agent.bundle), path)
        if agent.sha256 is None:
            return f'run "{run.name}" pins no file, since its agent is {agent.name}'
        source = path.read_bytes()
        others = {path.parent / name: pinned for name, pinned in (agent.files or {}).items()}
        differing = [file for file, pinned in others.items() if not file.is_file() or hash_of_file(file) != pinned]
    except OSError as error:
        return f"cannot read {error.filename}: {error.strerror}. Check the path"
    if agent.kind == "openai":  # a prompt is pinned as the text that the model is given
        source = source.decode("utf-8-sig", errors="replace").strip().encode()
    if digest(source) != agent.sha256:
        return f'run "{run.name}" pinned {agent.name} with SHA-256 {agent.sha256}, but {path} has {digest(source)}'
    if differing:
        return f'{some(differing)} is missing, or is not as run "{run.name}" pinned it beside {agent.name}'
    return None


def pins_one_file(run: Run) -> bool:
    """Return whether the agent may have had other files, which an earlier format did not pin."""
    return run.format < formats.ALL_FILES_PINNED and run.agent.bundle is None and run.agent.kind != "openai"


def hash_of_file(path: Path) -> str:
    """Hash a file, ignoring line endings unless it is binary. As in git, an early NUL marks a binary file."""
    with path.open("rb") as file:
        is_text = b"\0" not in file.read(8000)
        file.seek(0)
        return digest(file.read()) if is_text else file_digest(file, "sha256").hexdigest()


def _why_not_its_entry(run: Run, path: Path) -> str | None:
    """Compare hashes, which works on a published copy too. Only the packed file holds all of an entry."""
    file = path.read_bytes()
    with suppress(ValueError):
        file = encode_bundle(decode_entry(file))
    handed_in, found = run.agent.bundle or run.agent.sha256, sha256(file).hexdigest()
    if found != handed_in:
        return f'run "{run.name}" is the file of `ledger pack` with SHA-256 {handed_in}, but {path} has {found}'
    if run.agent.config is not None:
        return f'run "{run.name}" had a config that is not in {path}'
    return None


def _why_not_its_bundle(run: Run, stored: bytes, path: Path) -> str | None:
    """Compare a bundle with the path, which is the bundle itself, its main file, or its root folder."""
    if not path.is_dir() and path.read_bytes() == stored:
        return None
    try:
        bundle = decode_bundle(stored)
    except ValueError:
        return f'run "{run.name}" has a bundle that cannot be read'
    if bundle.main is None and not (path.is_dir() and bundle.files):
        return f'the bundle of run "{run.name}" has no file of the agent\'s own, since it runs {run.agent.name}'

    paths = _local_paths(bundle, path)
    differing = []
    for file in bundle.files:
        local = paths[file.path]
        if not local.is_file() or not _is_the_same_file(local.read_bytes(), file.content):
            differing.append(local)
    if differing:
        its_bundle = f'the bundle of run "{run.name}", which runs {run.agent.name}'
        return f"{some(differing)} is missing, or is not as in {its_bundle}"
    return None


def _is_the_same_file(found: bytes, stored: bytes) -> bool:
    """Compare, ignoring the line endings of a text file, which a checkout may change. A NUL marks a binary file."""
    if b"\0" in stored:
        return found == stored
    return digest(found) == digest(stored)


def _local_paths(bundle: Bundle, path: Path) -> dict[str, Path]:
    """Return where each of the bundle's files should be on this machine."""
    if bundle.main is None or path.is_dir():
        return {file.path: path / file.path for file in bundle.files}
    root = path.absolute()
    for _ in PurePosixPath(bundle.main).parts:
        root = root.parent
    return {file.path: root / file.path for file in bundle.files} | {bundle.main: path}
