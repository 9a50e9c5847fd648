"""A program as an agent: the brief as JSON on stdin, and its answer as JSON on stdout.

The empty folder and the thinned environment prevent accidents. They are not a sandbox.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

from ledger.codes import Code
from ledger.core.fields import AgentPins
from ledger.errors import InputError, Unavailable
from ledger.running import code
from ledger.running.agent import Agent, Attempt, Failure, Transcript, attempt_with
from ledger.running.briefs import Brief
from ledger.running.redact import Redactor
from ledger.writer.keys import home
from ledger.writer.workspace import Workspace

MAX_OUTPUT = 1 << 20
_WITHHELD = ("LEDGER_", "ARISELABS_", "OPENAI_API_KEY", "PWD", "OLDPWD")


def _is_script(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return False


def _words_of(line: str) -> list[str]:
    try:
        return shlex.split(line, posix=os.name == "posix")
    except ValueError as error:
        raise InputError(f"cannot split the command into words: {error}. Check its quotes.") from None


def _file_to_pin(program: str, arguments: list[str], *, named_by_path: bool) -> str:
    """The first script in the command, or else its program. A script found on PATH is an interpreter's launcher."""
    if named_by_path and _is_script(program):
        return program
    for word in arguments:
        if os.path.isfile(word) and _is_script(word):
            return word
    return program


class Command(Agent):
    def __init__(
        self, line: str, config: dict[str, Any] | None, timeout: float, pass_env: Sequence[str], workspace: Workspace
    ) -> None:
        first, *arguments = _words_of(line)
        program = shutil.which(first)
        if program is None:
            raise InputError(f'"{first}" is not a program that can be run. Check its path and its mode.')
        # It runs in another folder, so the files that it names get their full paths.
        arguments = [os.path.abspath(word) if os.path.isfile(word) else word for word in arguments]
        self._words = [os.path.abspath(program), *arguments]
        digest = code.digest(Path(_file_to_pin(program, arguments, named_by_path=os.sep in first)).read_bytes())
        self.pins = AgentPins(kind="command", name=Redactor().text(line), sha256=digest, config=config)
        self._time_limit = timeout
        self._pass_env = list(pass_env)
        self._telling = [name for name, value in os.environ.items() if _leads_to(workspace, value)]
        self._running: set[subprocess.Popen[bytes]] = set()

    def _environment(self, folder: str) -> dict[str, str]:
        environment = {}
        for name, value in os.environ.items():
            is_withheld = name.startswith(_WITHHELD) or name in self._telling
            if name in self._pass_env or not is_withheld:
                environment[name] = value
        return environment | {"PWD": folder, "AGENT_CONFIG": json.dumps(self.pins.config or {})}

    def answer(self, brief: Brief, last_transcript: Transcript | None = None) -> Attempt:
        # Files, not pipes: a program that floods its output, or leaves a child holding it, cannot hurt the run.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, TemporaryFile() as out, TemporaryFile() as err:
            status = self._call(json.dumps(brief.to_dict()).encode() + b"\n", folder, out, err)
            transcript = {"stdout": _end_of(out), "stderr": _end_of(err)}
        if status is None:
            return Failure("timeout", f"no answer within {self._time_limit:g} s", transcript)
        if status != 0:
            return Failure("exception", f"exit status {status}: {transcript['stderr'].strip()[-300:]}", transcript)
        text = transcript["stdout"].strip()
        for candidate in (text, text.rpartition("\n")[2]):  # the answer may follow other output
            with suppress(ValueError, RecursionError):
                return attempt_with(brief, json.loads(candidate), transcript)
        return Failure("invalid", f"its output is not JSON: {text[-200:]!r}", transcript)

    def _call(self, brief: bytes, folder: str, out: IO[bytes], err: IO[bytes]) -> int | None:
        """The exit status, or None if it ran out of time."""
        with TemporaryFile() as given:
            given.write(brief)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    self._words,
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    cwd=folder,
                    env=self._environment(folder),
                    start_new_session=True,
                )
            except OSError as error:
                message = f"cannot start {self._words[0]}: {error.strerror}. Mend that."
                raise Unavailable(Code.NO_SERVICE, message) from None
        self._running.add(process)
        try:
            return process.wait(self._time_limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self._running.discard(process)
            _kill(process)

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)


def _leads_to(workspace: Workspace, value: str) -> bool:
    """Whether a variable's value points at the ledger, its folder or a key."""
    ledger = workspace.path
    if value == ledger.name:
        return True
    if value == str(ledger.parent) and value not in (os.environ.get("HOME"), os.environ.get("TMPDIR")):
        return True
    files = (ledger, ledger.resolve(), workspace.key_path, os.environ.get("LEDGER_KEY"), home())
    return any(str(file) in value for file in files if file)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError, AttributeError):  # no process groups on Windows
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _end_of(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - MAX_OUTPUT))
    return file.read().decode("utf-8-sig", errors="replace")
