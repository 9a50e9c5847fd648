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

from ledger.core import events as ev
from ledger.errors import InputError, Unavailable
from ledger.log.keys import home
from ledger.workflow import code
from ledger.workflow.briefs import Brief
from ledger.workflow.redact import Redactor
from ledger.workflow.runner import Agent, Answer, checked, failure
from ledger.workflow.site import Site

MAX_OUTPUT = 1 << 20
_WITHHELD = ("LEDGER_", "ARISELABS_", "OPENAI_API_KEY", "PWD", "OLDPWD")


def _is_script(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return False


class Command(Agent):
    def __init__(self, line: str, config: dict[str, Any] | None, limit: float, keep: Sequence[str], site: Site) -> None:
        try:
            words = shlex.split(line, posix=os.name == "posix")
        except ValueError as error:
            raise InputError(f"cannot split the command into words: {error}. Check its quotes.") from None
        if not (program := shutil.which(words[0])):
            raise InputError(f'"{words[0]}" is not a program that can be run. Check its path and its mode.')
        # It runs in another folder, so the files that it names get their full paths.
        self._words = [os.path.abspath(program), *(os.path.abspath(w) if os.path.isfile(w) else w for w in words[1:])]
        own = self._words[:1] * (os.sep in words[0] and _is_script(program))
        scripts = own + [word for word in self._words[1:] if os.path.isfile(word) and _is_script(word)]
        digest = code.digest(Path((scripts or self._words)[0]).read_bytes())
        self.pins = ev.Agent(kind="command", name=Redactor().text(line), sha256=digest, config=config)
        self._limit, self._keep = limit, list(keep)
        self._dropped = [name for name, value in os.environ.items() if _leads_to(site, value)]
        self._running: set[subprocess.Popen[bytes]] = set()

    def _environment(self, folder: str) -> dict[str, str]:
        kept = {
            name: value
            for name, value in os.environ.items()
            if name in self._keep or not (name.startswith(_WITHHELD) or name in self._dropped)
        }
        return kept | {"PWD": folder, "AGENT_CONFIG": json.dumps(self.pins.config or {})}

    def answer(self, brief: Brief, earlier: Any = None) -> Answer:
        # Files, not pipes: a program that floods its output, or leaves a child holding it, cannot hurt the run.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, TemporaryFile() as out, TemporaryFile() as err:
            status = self._call(json.dumps(brief.to_dict()).encode() + b"\n", folder, out, err)
            transcript = {"stdout": _end(out), "stderr": _end(err)}
        if status is None:
            return failure("timeout", f"no answer within {self._limit:g} s", transcript)
        if status:
            return failure("exception", f"exit status {status}: {transcript['stderr'].strip()[-300:]}", transcript)
        text = transcript["stdout"].strip()
        for candidate in (text, text.rpartition("\n")[2]):  # the answer may follow other output
            with suppress(ValueError, RecursionError):
                return checked(brief, json.loads(candidate), transcript)
        return failure("invalid", f"its output is not JSON: {text[-200:]!r}", transcript)

    def _call(self, brief: bytes, folder: str, out: IO[bytes], err: IO[bytes]) -> int | None:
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
                raise Unavailable(
                    "no-service", f"cannot start {self._words[0]}: {error.strerror}. Mend that."
                ) from None
        self._running.add(process)
        try:
            return process.wait(self._limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self._running.discard(process)
            _kill(process)

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)


def _leads_to(site: Site, value: str) -> bool:
    """Whether a variable's value points at the ledger, its folder or a key."""
    files = (site.path, site.path.resolve(), site.key_path, os.environ.get("LEDGER_KEY"), home())
    folder = value == str(site.path.parent) and value not in (os.environ.get("HOME"), os.environ.get("TMPDIR"))
    return folder or value == site.path.name or any(str(file) in value for file in files if file)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError, AttributeError):  # no process groups on Windows
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _end(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT))
    return file.read().decode("utf-8-sig", errors="replace")
