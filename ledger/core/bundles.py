"""A sandboxed agent as the ledger stores it: its files, and how to start it. The blob is this model's JSON."""

from itertools import accumulate
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ledger import jsontext

MAX_FILES = 5000


def is_plain_path(path: str) -> bool:
    """Whether it is relative, and stays inside its folder on every system."""
    if any(sign in path for sign in "\0\\:"):
        return False
    return all(part not in ("", ".", "..") for part in path.split("/"))


def _plain_path(path: str) -> str:
    if not is_plain_path(path):
        raise ValueError(f"{path!r:.80} is not a path inside the bundle")
    return path


PlainPath = Annotated[str, StringConstraints(max_length=1024), AfterValidator(_plain_path)]
Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class _Part(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, val_json_bytes="base64", ser_json_bytes="base64"
    )


class BundledFile(_Part):
    path: PlainPath
    executable: bool
    content: bytes


class PythonEntry(_Part):
    """A function in the bundle's `main` file. With `module`, that file is imported under that name."""

    function: str
    module: str | None


class ProgramEntry(_Part):
    words: Annotated[list[Word], Field(min_length=1)]


class Bundle(_Part):
    entry: PythonEntry | ProgramEntry
    main: PlainPath | None  # the agent's own file. A command such as `echo 0.5` has none
    files: Annotated[list[BundledFile], Field(max_length=MAX_FILES)]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        paths = {file.path for file in self.files}
        folders = {folder for path in paths for folder in accumulate(path.split("/")[:-1], "{}/{}".format)}
        if len(paths) < len(self.files) or paths & folders:
            raise ValueError("two files have one path")
        needs_main = self.main is not None or isinstance(self.entry, PythonEntry)
        if needs_main and self.main not in paths:
            raise ValueError("it lacks its main file")
        return self

    @property
    def main_source(self) -> bytes | None:
        return next((file.content for file in self.files if file.path == self.main), None)


def decode_bundle(blob: bytes) -> Bundle:
    """Raises ValueError."""
    jsontext.loads(blob)  # refuses duplicate keys
    return Bundle.model_validate_json(blob)
