"""A program as an agent: the brief as JSON on stdin, and its answer as JSON on stdout.

No shell runs the command, though it is split into words as a POSIX shell would split it. The empty folder and the
filtered environment prevent accidents. They are not a sandbox.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ledger.agents.answers import attempt_with
from ledger.agents.base import Agent, Attempt, Failure, Transcript, Turn, timed_out
from ledger.agents.briefs import Brief
from ledger.agents.processes import KEPT_OUTPUT, Process, ProcessResult
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.kernel.fields import AgentPins, digest
from ledger.settings.runs import RunSettings
from ledger.stopping import is_out_of_files, too_many_files
from ledger.store.keys import home
from ledger.store.locks import scratch_folder
from ledger.store.workspace import Workspace
from ledger.usercode.imports import SCRIPT_EXTENSIONS, script_dependencies
from ledger.usercode.pinning import Paths, PinnedFiles, absolute, files_in

_RECORDED = 1 << 20  # characters, from the end of each stream
_QUOTED = 300  # characters, from the end of a stream into a message
_LONGEST_QUOTED = 3000
_SCRIPT = re.compile(rf"[^-\s]\S*\.({SCRIPT_EXTENSIONS})")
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
    """Choose the first script in the command, or else its program. A script on PATH is an interpreter's launcher."""
    if named_by_path and _is_script(program):
        return program
    for word in arguments:
        if os.path.isfile(word) and _is_script(word):
            return word
    return program


class CommandLine(NamedTuple):
    first: str  # as it was written
    program: str  # the file that this word names
    arguments: list[str]
    file_to_pin: str


def command_line(line: str, search_path: str | None = None, advice: str = "") -> CommandLine:
    """Parse and check a command. `advice` is for a program that is not on `search_path`, which is PATH by default."""
    first, *arguments = words_of(line, on_windows=os.name == "nt")
    program = shutil.which(first, path=search_path)
    if program is None:
        raise InputError(f'"{first}" is not a program that can be run. Check its path and its mode.{advice}')
    if os.name == "posix" and _is_script(program):
        _require_an_interpreter(program)
    if arguments and _is_a_missing_script(arguments[0]):
        raise InputError(f'there is no script "{arguments[0]}". Check its path.')
    return CommandLine(first, program, arguments, _file_to_pin(program, arguments, named_by_path=os.sep in first))


def config_variable(config: dict[str, Any] | None) -> dict[str, str]:
    text = json.dumps(config or {})
    if len(text) > _MAX_CONFIG:
        raise InputError(f"a program's config is at most {_MAX_CONFIG:,} bytes. Put the rest in a file.")
    return {"AGENT_CONFIG": text}


class EnvironmentFilter:
    """Which variables an agent's process does without. It is applied where the process starts: on a worker, there."""

    def __init__(self, workspace: Workspace, pass_env: Sequence[str]) -> None:
        self._pass_env = list(pass_env)
        self._revealing = [name for name, value in os.environ.items() if _leads_to(workspace, value)]

    def environment(self) -> dict[str, str]:
        environment = {}
        for name, value in os.environ.items():
            is_withheld = name.startswith(_WITHHELD) or name in self._revealing
            if name in self._pass_env or not is_withheld:
                environment[name] = value
        return environment


class ProgramAgent(Agent):
    def __init__(self, line: str, settings: RunSettings, workspace: Workspace) -> None:
        command = command_line(line)
        self._config = config_variable(settings.config)
        # It runs in another folder, so the files that it names get their full paths.
        arguments = [os.path.abspath(word) if os.path.isfile(word) else word for word in command.arguments]
        self.words = [os.path.abspath(command.program), *arguments]
        main = absolute(command.file_to_pin)
        self.pins = AgentPins(kind="command", name=line, sha256=digest(main.read_bytes()), config=settings.config)
        self.pin_files(PinnedFiles(main, script_dependencies(main), settings.include, reads_main_anew=True))
        self.links = _links_to(settings.include)
        self.timeout = settings.time_limit
        self._environment_filter = EnvironmentFilter(workspace, settings.pass_env)
        self._running: set[Process] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": set(), "files": None}

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        with folder_with(self.links) as folder:
            environment = self._environment_filter.environment() | self._config | {"PWD": folder}
            process = start(self.words, brief_as_input(brief), folder, environment)
            self._running.add(process)
            try:
                ended = process.wait(self.timeout)
            finally:
                self._running.discard(process)
        return attempt_of_a_program(brief, ended, self.timeout)

    def close(self) -> None:
        for process in list(self._running):
            process.kill()


def _links_to(include: Paths) -> dict[Path, Path]:
    """Return the included files that lie under the current folder, by their paths from there."""
    links: dict[Path, Path] = {}
    for path in map(absolute, include):
        if path.is_relative_to(Path.cwd()):
            links |= {file.relative_to(Path.cwd()): file for file in files_in(path)}
    return links


@contextmanager
def folder_with(links: dict[Path, Path]) -> Iterator[str]:
    """Make a folder for one case, with nothing in it but what is included, as in the sandbox."""
    with scratch_folder() as folder:
        for relative, file in links.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).symlink_to(file)
        yield str(folder)


def start(words: Sequence[str], stdin: bytes, folder: str, environment: dict[str, str]) -> Process:
    try:
        return Process(words, stdin, folder, environment)
    except OSError as error:
        if is_out_of_files(error):
            raise too_many_files() from None
        raise Unavailable(Code.NO_SERVICE, f"cannot start {words[0]}: {error.strerror}. Fix that.") from None


def brief_as_input(brief: Brief) -> bytes:
    return json.dumps(brief.to_dict()).encode() + b"\n"


def output_of(ended: ProcessResult) -> Transcript:
    return {"stdout": ended.stdout[-_RECORDED:], "stderr": ended.stderr[-_RECORDED:]}


def failure_of(ended: ProcessResult, timeout: float) -> Failure | None:
    """Return why the process failed, or None if it ended well."""
    if ended.excess is not None:
        return Failure("invalid", f"it {ended.excess}, and was killed", output_of(ended))
    if ended.status is None:
        return replace(timed_out(timeout), transcript=output_of(ended))
    if ended.status != 0:
        return Failure("exception", f"exit status {ended.status}: {_end_of(ended.stderr)}", output_of(ended))
    return None


def _end_of(output: str) -> str:
    """Quote from the start of a word, since half a secret or half a URL would not be recognised."""
    output = output.strip()
    start = max(0, len(output) - _QUOTED)
    while start > 0 and not output[start - 1].isspace() and len(output) - start < _LONGEST_QUOTED:
        start -= 1
    return output[start:]


def attempt_of_a_program(brief: Brief, ended: ProcessResult, timeout: float) -> Attempt:
    if failure := failure_of(ended, timeout):
        return failure
    text = ended.stdout.strip()
    for candidate in (text, text.rpartition("\n")[2]):  # the answer may follow other output
        with suppress(ValueError, RecursionError):
            return attempt_with(brief, json.loads(candidate), output_of(ended))
    problem = f"its output is not JSON of up to {KEPT_OUTPUT >> 20} MiB, nor is its last line: {_end_of(text)!r}"
    return Failure("invalid", problem, output_of(ended))


def _leads_to(workspace: Workspace, value: str) -> bool:
    """Whether a variable's value points at the ledger, its folder or a key."""
    ledger = workspace.path
    if value == ledger.name:
        return True
    if value == str(ledger.parent) and value not in (os.environ.get("HOME"), os.environ.get("TMPDIR")):
        return True
    files = (ledger, ledger.resolve(), workspace.key_path, os.environ.get("LEDGER_KEY"), home())
    return any(str(file) in value for file in files if file)
