"""A source's own file, which is slow to read. The steps of one command share it."""

import os
import threading
from typing import TypeVar

from ledger.files.decode import sha256_of
from ledger.kernel.errors import InputError
from ledger.settings.files import Reading


class LocalFile:
    """It is hashed at once, and read only when a lookup may need it. Until then, no bad row is reported."""

    def __init__(self, path: str, reading: Reading) -> None:
        self._path = path
        self._reading = reading
        self._lock = threading.RLock()
        self._is_loaded = False
        self.sha256: str | None = None
        if os.path.isfile(path):
            self.sha256 = sha256_of(path)
        else:  # a pipe can be read only once
            self.load()

    def load(self) -> None:
        with self._lock:
            if self._is_loaded:
                return
            as_read = self._read()
            if self.sha256 not in (None, as_read):
                raise InputError(f"{self._path} changed while it was being read. Repeat the command.")
            self.sha256 = as_read
            self._is_loaded = True

    def _read(self) -> str | None:
        """Read the file, and return its hash."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what `_read` has opened."""


F = TypeVar("F", bound=LocalFile)


class LocalFiles:
    """Each is read once, and stays open until `close`."""

    def __init__(self) -> None:
        self._files: dict[tuple[type, str, str | None], LocalFile] = {}

    def open(self, kind: type[F], path: str, reading: Reading) -> F:
        key = kind, os.path.abspath(path), reading.as_recorded()
        if key not in self._files:
            self._files[key] = kind(path, reading)
        file = self._files[key]
        assert isinstance(file, kind)
        return file

    def close(self) -> None:
        for file in self._files.values():
            file.close()
