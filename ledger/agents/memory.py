"""An agent's memory: a folder that one case hands to the next.

A state is the content of each file by its path. A folder's path ends in "/", and it has no content. The ledger stores
only what each case changed, as a JSON object with an entry for each such path:

    null                                      it was removed
    {"text": "..."} or {"base64": "..."}      its content
    either, with "append": true               what was added at its end

A text stands for its UTF-8, and the base64 is standard. That object is the blob `memory` of a prediction, which has
none if nothing changed. It applies to the state that the run's prediction for the case `memory_from` left, or else to
an empty one. So to rebuild a state, follow `memory_from` back to its start, and apply the blobs in order.

A path is relative and printable, with "/" between its parts. No part is empty, "." or "..", or has over 255 bytes. The
constants below limit a state. It has only plain files and folders, without their modes and times.

An agent may be a stranger's, and so may a ledger. So no link is ever followed, and no path leaves the folder.
That takes calls on a folder's descriptor, which Windows lacks.
"""

import os
import re
import stat
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ledger.kernel import jsontext
from ledger.kernel.bundles import FILE_TIME
from ledger.kernel.fields import differing_files

MEMORY_VARIABLE = "AGENT_MEMORY"
MAX_SIZE = 16 << 20  # bytes, in all the files and their paths
MAX_FILES = 10_000  # with the folders
_MAX_DEPTH = 32  # parts of a path
_MAX_PATH = 1024  # bytes
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # JSON takes six bytes for each
_TOO_MUCH = f"it is past the limit of {MAX_SIZE >> 20} MiB in {MAX_FILES:,} files and folders"

Files = Mapping[str, bytes]


class CaseMemory:
    """The memory of one attempt at a case. It `fill`s an empty folder before the agent runs, and `collect`s after."""

    def __init__(self, before: Files) -> None:
        self.before = before
        self.after: Files = {}
        self.problem: str | None = None  # why what the agent left cannot be kept

    def fill(self, folder: int) -> None:
        """`folder` is a descriptor."""

        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o644, dir_fd=folder)

        paths = sorted(self.before)
        for path in paths:
            if path.endswith("/"):
                os.mkdir(path, dir_fd=folder)
            else:
                with open(path, "xb", opener=opener) as file:
                    file.write(self.before[path])
        for path in [*paths, "."]:
            os.utime(path, (FILE_TIME, FILE_TIME), dir_fd=folder)

    def collect(self, folder: int) -> None:
        found: dict[str, bytes] = {}
        size = 0
        try:
            for path, content in _files_in(folder):
                found[path] = content
                size += len(path) + len(content)
                if size > MAX_SIZE or len(found) > MAX_FILES:
                    raise ValueError(_TOO_MUCH)
        except ValueError as error:
            self.problem = str(error)
        except OSError as error:
            self.problem = f"{error.filename!r:.200} cannot be read: {error.strerror}"
        else:
            self.after = found

    def changed(self) -> list[str]:
        """Return the paths that were added, changed or removed."""
        return differing_files(self.before, self.after)

    def changes(self) -> bytes | None:
        """Return the blob that leads from `before` to `after`, or None if they are the same."""
        changes = {path: _change(self.before.get(path), self.after.get(path)) for path in self.changed()}
        return jsontext.dumps(changes) if changes else None


def _files_in(folder: int) -> Iterator[tuple[str, bytes]]:
    """Walk by descriptors, so that a process which the agent left behind cannot swap a link in."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files, descriptor in os.fwalk(".", onerror=fail, dir_fd=folder):
        for name in [*folders, *files]:
            path = f"{parent}/{name}".removeprefix("./")
            _require_a_plain_path(path)
            mode = os.stat(name, dir_fd=descriptor, follow_symlinks=False).st_mode
            if stat.S_ISDIR(mode):
                yield f"{path}/", b""
            elif stat.S_ISREG(mode):
                with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor), "rb") as file:
                    yield path, file.read(min(os.fstat(file.fileno()).st_size, MAX_SIZE + 1)) or b""
            else:
                raise ValueError(f"{path!r:.200} is a link, or something else that is no plain file or folder")


def _require_a_plain_path(path: str) -> None:
    parts = path.split("/")
    is_plain = path.isprintable() and all(part not in ("", ".", "..") and len(part.encode()) <= 255 for part in parts)
    if not is_plain or len(parts) > _MAX_DEPTH or len(path.encode()) > _MAX_PATH:
        raise ValueError(f"the path {path!r:.200} is too long or too deep, or cannot be printed")


def _change(before: bytes | None, after: bytes | None) -> dict[str, Any] | None:
    if after is None:
        return None
    if before and after.startswith(before):  # or a diary would be stored whole after each case
        return _content(after[len(before) :]) | {"append": True}
    return _content(after)


def _content(content: bytes) -> dict[str, Any]:
    if not _CONTROL.search(content):
        with suppress(UnicodeDecodeError):
            return {"text": content.decode()}
    return {"base64": b64encode(content).decode()}


class _Change(BaseModel, strict=True, extra="forbid"):
    text: str = ""
    base64: str = ""
    append: bool = False


_CHANGES = TypeAdapter(dict[str, _Change | None])


def with_changes(before: Files, blob: bytes) -> Files:
    """Return the state that a blob of changes leads to. No rule has read it, so raise ValueError for a bad one."""
    after = dict(before)
    for path, change in _CHANGES.validate_python(jsontext.loads(blob)).items():
        _require_a_plain_path(path.removesuffix("/"))
        if change is None:
            after.pop(path, None)
        else:
            kept = before.get(path, b"") if change.append else b""
            after[path] = kept + change.text.encode() + b64decode(change.base64, validate=True)
    if len(after) > MAX_FILES or sum(map(len, after)) + sum(map(len, after.values())) > MAX_SIZE:
        raise ValueError(_TOO_MUCH)
    return after


def require_a_tree(files: Files) -> None:
    """Raise ValueError unless every path is in a folder of the state, and none is both a file and a folder."""
    for path in files:
        parent, _, _ = path.removesuffix("/").rpartition("/")
        if (parent and f"{parent}/" not in files) or f"{path}/" in files:
            raise ValueError(f"the path {path!r:.200} does not fit in")
