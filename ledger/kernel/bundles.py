"""A sandboxed agent as the ledger stores it: its files, and how to start it. The blob is a `Bundle` as JSON.

    entry      {function, module} for Python, where `module` may be null. {words} for a program. Either names `main`
    main       the path of the agent's own file, or null
    files      a list of {path, executable, content}. `content` is in URL-safe base64, with padding
    packages?  {declared, pins}. Each pin is {name, version, marker?, hashes}
    config?    an object, in an entry for a contest

No other field is allowed. No two files have the same path, and no file's path is a folder of another's. `path_problem`
has the rules for a path, and the constants below are the limits. A writer also keeps the files to 16 MiB in all
(`sandbox/bundles.py`).

The file that `ledger pack` writes is the same JSON, and always has `packages`.
"""

import json
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ledger.kernel import jsontext
from ledger.kernel.fields import Hash

MAX_FILES = 5000
MAX_PINS = 1000
MAX_COMMAND = 20_000  # characters
# 2000-01-01, for an agent's files and its memory, so that none tells the real date or differs in a reproduction.
FILE_TIME = 946_684_800
_MAX_DEPTH = 32  # parts of a path
_MAX_NAME = 255  # bytes
_MAX_PATH = 1024  # characters


def is_plain_path(path: str) -> bool:
    """Return whether a path is relative, stays inside its folder on every system, and is short enough to create."""
    parts = path.split("/")
    if not path.isprintable() or "\\" in path or ":" in path or len(path) > _MAX_PATH or len(parts) > _MAX_DEPTH:
        return False
    return all(part not in ("", ".", "..") and len(part.encode()) <= _MAX_NAME for part in parts)


def path_problem(path: str) -> str | None:
    """Return why a bundle may not have a file at this path, or None if it may."""
    if not is_plain_path(path):
        return "has a name that some systems cannot store"
    if path.endswith(".pyc"):
        return "is compiled Python, which would run in place of the source that an auditor reads"
    if ".git" in path.casefold().split("/"):
        return "is git's, which runs commands that are named there"
    return None


def _bundled_path(path: str) -> str:
    if problem := path_problem(path):
        raise ValueError(problem)
    return path


BundledPath = Annotated[str, AfterValidator(_bundled_path)]
DottedName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]
Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class _StrictModel(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, val_json_bytes="base64", ser_json_bytes="base64"
    )


class BundledFile(_StrictModel):
    path: BundledPath
    executable: bool
    content: bytes


class PythonEntry(_StrictModel):
    """A function in the bundle's `main` file. With `module`, that file is imported under that name."""

    function: DottedName
    module: DottedName | None

    def problem_with(self, main: str | None, paths: set[str]) -> str | None:
        if main is None:
            return "it has no file"
        if self.module is None:
            return None
        stem = main.removesuffix(".py").removesuffix("/__init__")
        is_hidden_by_a_package = main == f"{stem}.py" and f"{stem}/__init__.py" in paths
        if is_hidden_by_a_package or not f"/{stem}".endswith("/" + self.module.replace(".", "/")):
            return "its module is not its main file"
        return None


class ProgramEntry(_StrictModel):
    words: Annotated[list[Word], Field(min_length=1)]

    def problem_with(self, main: str | None, paths: set[str]) -> str | None:
        if len(" ".join(self.words)) > MAX_COMMAND:
            return f"its command has over {MAX_COMMAND:,} characters"
        if main is not None and main not in self.words and f"./{main}" not in self.words:
            return "its command does not name its main file"
        return None


class Pin(_StrictModel):
    """One version of a package. The patterns keep a stranger from giving an installer a path, a URL or an option."""

    name: Annotated[str, StringConstraints(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=200)]
    version: Annotated[str, StringConstraints(pattern=r"^[0-9][0-9a-z.!+]*$", max_length=200)]
    marker: Annotated[str, StringConstraints(max_length=2000)] | None = None  # the systems that need it, by PEP 508
    hashes: list[Hash]  # the SHA-256 of each of its wheels


class Packages(_StrictModel):
    """The Python packages of an agent that has an environment of its own."""

    declared: list[str]  # as its author wrote them. Only the pins are ever installed
    pins: Annotated[list[Pin], Field(max_length=MAX_PINS)]


class Bundle(_StrictModel):
    entry: PythonEntry | ProgramEntry
    main: BundledPath | None  # the agent's own file. A command such as `echo 0.5` has none
    files: Annotated[list[BundledFile], Field(max_length=MAX_FILES)]
    packages: Packages | None = None  # with none, it has the packages of whichever Python runs it
    config: dict[str, Any] | None = None  # of an entry. Any other agent's is in its pins

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        paths = {file.path for file in self.files}
        folders = {folder for path in paths for folder in accumulate(path.split("/")[:-1], "{}/{}".format)}
        if len(paths) < len(self.files) or paths & folders:
            raise ValueError("two files have one path")
        if self.main is not None and self.main not in paths:
            raise ValueError("it lacks its main file")
        if problem := self.entry.problem_with(self.main, paths):
            raise ValueError(problem)
        return self

    @property
    def is_a_function(self) -> bool:
        return isinstance(self.entry, PythonEntry)

    @property
    def main_source(self) -> bytes | None:
        return next((file.content for file in self.files if file.path == self.main), None)


def encode_bundle(bundle: Bundle) -> bytes:
    """Leave out the fields at their defaults, so that a field of a later format changes no older bundle's hash."""
    return bundle.model_dump_json(exclude_defaults=True).encode()


def decode_bundle(blob: bytes) -> Bundle:
    """Parse a bundle's blob, or raise ValueError."""
    jsontext.loads(blob)  # refuses duplicate keys
    return Bundle.model_validate_json(blob)


def decode_entry(file: bytes) -> Bundle:
    """Parse a file that `ledger pack` wrote, and that an editor may have saved again. Or raise ValueError."""
    bundle = decode_bundle(file.decode(json.detect_encoding(file)).encode())
    if bundle.packages is None:
        raise ValueError("it does not list its packages")
    return bundle
