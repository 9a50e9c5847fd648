"""A program as an agent: the brief as JSON on stdin, and its answer as JSON on stdout.

The empty folder and the thinned environment prevent accidents. They are not a sandbox.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ledger.agents.processes import KEPT_OUTPUT, MAX_OUTPUT, Ended, Process
from ledger.codes import Code
from ledger.core.fields import AgentPins
from ledger.errors import InputError, Unavailable
from ledger.running import code
from ledger.running.agent import Agent, Attempt, Failure, Turn
from ledger.running.answers import attempt_with
from ledger.running.briefs import Brief
from ledger.running.redact import Redactor
from ledger.writer.keys import home
from ledger.writer.workspace import Workspace

_RECORDED = 1 << 20  # characters, from the end of each stream
_SCRIPT = re.compile(r"[^-\s]\S*\.(py|sh|js|mjs|ts|rb|pl|jl|R)")
_MAX_CONFIG = 100_000  # bytes; Linux starts no program with a variable of over 128 KiB
_WITHHELD = ("LEDGER_", "ARISELABS_", "OPENAI_API_KEY", "PWD", "OLDPWD")
_WINDOWS_WORD = re.compile(r"""'(?P<in_single_quotes>[^']*)'(?!\S)|(?:"[^"]*"|[^\s"])+|(?P<unclosed>")""")


def _is_script(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return False


def _is_a_missing_script(word: str) -> bool:
    """One with a full path may be on the workers alone."""
    return _SCRIPT.fullmatch(word) is not None and not os.path.isabs(word) and not os.path.exists(word)


def words_of(line: str, *, on_windows: bool) -> list[str]:
    try:
        if "\0" in line:
            raise ValueError("it has a NUL")
        return _words_on_windows(line) if on_windows else shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot split the command into words: {error}. Check its quotes.") from None


def _words_on_windows(line: str) -> list[str]:
    """A backslash is a part of a path, and so is an apostrophe inside a word."""
    words = []
    for match in _WINDOWS_WORD.finditer(line):
        if match["unclosed"]:
            raise ValueError("No closing quotation")
        if match["in_single_quotes"] is not None:
            words.append(match["in_single_quotes"])
        else:
            words.append(match[0].replace('"', ""))
    return words


def _require_an_interpreter(script: str) -> None:
    """The system cannot start a script unless its first line names a program."""
    with open(script, "rb") as file:
        named = re.match(rb"#![ \t]*([^ \t\n]+)", file.readline(1024))
    if named is None or shutil.which(os.fsdecode(named[1])) is None:
        raise InputError(
            f"{script} does not begin with a line such as #!/bin/sh that names a program. "
            "Add one, with a Unix line end, or put the interpreter first in the command."
        )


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
        first, *arguments = words_of(line, on_windows=os.name == "nt")
        program = shutil.which(first)
        if program is None:
            raise InputError(f'"{first}" is not a program that can be run. Check its path and its mode.')
        if os.name == "posix" and _is_script(program):
            _require_an_interpreter(program)
        if arguments and _is_a_missing_script(arguments[0]):
            raise InputError(f'there is no script "{arguments[0]}". Check its path.')
        if len(json.dumps(config)) > _MAX_CONFIG:
            raise InputError(f"a program's config is at most {_MAX_CONFIG:,} bytes. Put the rest in a file.")
        # It runs in another folder, so the files that it names get their full paths.
        arguments = [os.path.abspath(word) if os.path.isfile(word) else word for word in arguments]
        self._words = [os.path.abspath(program), *arguments]
        digest = code.digest(Path(_file_to_pin(program, arguments, named_by_path=os.sep in first)).read_bytes())
        self.pins = AgentPins(kind="command", name=Redactor().text(line), sha256=digest, config=config)
        self.timeout = timeout
        self._pass_env = list(pass_env)
        self._telling = [name for name, value in os.environ.items() if _leads_to(workspace, value)]
        self._running: set[Process] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": set()}

    def _environment(self, folder: str) -> dict[str, str]:
        environment = {}
        for name, value in os.environ.items():
            is_withheld = name.startswith(_WITHHELD) or name in self._telling
            if name in self._pass_env or not is_withheld:
                environment[name] = value
        return environment | {"PWD": folder, "AGENT_CONFIG": json.dumps(self.pins.config or {})}

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            ended = self._call(json.dumps(brief.to_dict()).encode() + b"\n", folder)
        transcript = {"stdout": ended.stdout[-_RECORDED:], "stderr": ended.stderr[-_RECORDED:]}
        if ended.has_flooded:
            return Failure("invalid", f"it wrote over {MAX_OUTPUT >> 20} MiB of output, and was killed", transcript)
        if ended.status is None:
            return Failure("timeout", f"no answer within {self.timeout:g} s", transcript)
        if ended.status != 0:
            return Failure("exception", f"exit status {ended.status}: {ended.stderr.strip()[-300:]}", transcript)
        text = ended.stdout.strip()
        for candidate in (text, text.rpartition("\n")[2]):  # the answer may follow other output
            with suppress(ValueError, RecursionError):
                return attempt_with(brief, json.loads(candidate), transcript)
        problem = f"its output is not JSON of up to {KEPT_OUTPUT >> 20} MiB, nor is its last line: {text[-200:]!r}"
        return Failure("invalid", problem, transcript)

    def _call(self, brief: bytes, folder: str) -> Ended:
        try:
            process = Process(self._words, brief, folder, self._environment(folder))
        except OSError as error:
            message = f"cannot start {self._words[0]}: {error.strerror}. Mend that."
            raise Unavailable(Code.NO_SERVICE, message) from None
        self._running.add(process)
        try:
            return process.wait(self.timeout)
        finally:
            self._running.discard(process)

    def close(self) -> None:
        for process in list(self._running):
            process.kill()


def _leads_to(workspace: Workspace, value: str) -> bool:
    """Whether a variable's value points at the ledger, its folder or a key."""
    ledger = workspace.path
    if value == ledger.name:
        return True
    if value == str(ledger.parent) and value not in (os.environ.get("HOME"), os.environ.get("TMPDIR")):
        return True
    files = (ledger, ledger.resolve(), workspace.key_path, os.environ.get("LEDGER_KEY"), home())
    return any(str(file) in value for file in files if file)
