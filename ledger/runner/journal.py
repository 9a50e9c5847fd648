"""Keeping each paid reply on disk from the moment it arrives until its case is in the ledger.

A case is recorded when it ends, which can be hundreds of replies later. Until then they are in a file of its own, in
the folder LEDGER-pending. If the command is killed, whoever next resumes or closes the run records each such file as
a failure. So its cost is counted, and its replies serve the resume.

A file is JSON Lines. Each line is a `_Step`, and adds its exchanges to those of the lines before.

A kill still loses the cases under way on an executor, and those of an agent that calls a model without the gateway. It
also loses what `workers.py` had yet to save: such agents' answers, and the searches of `fetch`, of the last moment.
"""

import os
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel

from ledger.agents.base import Cause, Failure, Transcript
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.fields import Usage
from ledger.kernel.state import RunOnSplit
from ledger.kernel.text import count
from ledger.runner.recording import record_attempt, redacted_transcript
from ledger.secrets.redaction import Redactor, Verbatim
from ledger.stopping import is_out_of_files, too_many_files
from ledger.store.atomic import sync_folder
from ledger.store.locks import OwnedFolder, abandoned_folders, remove_folder
from ledger.store.output import pending_folder
from ledger.store.session import Session
from ledger.store.transaction import Transaction


class _Step(BaseModel):
    case: str
    # The case's latest failure before this attempt. If the ledger has a later one, it has this attempt already.
    failed_at: int | None
    cause: Cause
    message: str
    usage: Usage | None  # of all the attempt's replies so far
    answers: int
    exchanges: list[Transcript]
    rest: Transcript  # of its transcript


@dataclass
class _File:
    path: Path
    answers: int = 0
    exchanges: int = 0
    size: int = 0  # in bytes, of its whole lines


def _prefix(session: Session, run: RunOnSplit) -> str:
    """Name the run by its first event, so that no other ledger at this path takes the files for its own."""
    entry = session.store.entry(run.started_at)
    assert entry, "the session has read it"
    return f"{sha256(entry).hexdigest()[:32]}-"


class Journal:
    """The journal of one command's work on a run. A case has one writer at a time."""

    def __init__(self, session: Session, run: RunOnSplit) -> None:
        self._parent = pending_folder(session.workspace.path)
        self._prefix = _prefix(session, run)
        self._failed_at = dict(run.failed_at)
        self._lock = threading.Lock()
        self._folder: OwnedFolder | None = None  # until there is something to keep
        self._files: dict[str, _File] = {}
        self._recorded: set[str] = set()
        self._is_closed = False

    def keep(self, case: str, so_far: Failure, redactor: Redactor) -> None:
        """Write the replies so far, and return when the disk has them. Raise Unavailable if it cannot."""
        rest = redacted_transcript(so_far.transcript, redactor)
        exchanges = rest.pop("exchanges", [])
        try:
            file = self._file_of(case)
            if file is None:
                return
            step = {
                "case": case,
                "failed_at": self._failed_at.get(case),
                "cause": so_far.cause,
                "message": redactor.message(so_far.message),
                "usage": so_far.usage,
                "answers": so_far.answers,
                "exchanges": exchanges[file.exchanges :],
                "rest": rest,
            }
            line = jsontext.dumps(step) + b"\n"
            with file.path.open("r+b") as opened:
                opened.seek(file.size)  # over any line that a full disk has cut short
                opened.write(line)
                opened.flush()
                os.fsync(opened.fileno())
        except OSError as error:
            if case in self._recorded:  # meanwhile, so its file has gone
                return
            if is_out_of_files(error):
                raise too_many_files() from None
            advice = "Check that the ledger's folder is writable and has room."
            raise Unavailable(Code.STORAGE, f"cannot keep replies in {self._parent}: {error}. {advice}") from None
        file.answers = so_far.answers
        file.exchanges = len(exchanges)
        file.size += len(line)

    def _file_of(self, case: str) -> _File | None:
        """Return the case's file, or None to an abandoned thread whose case has been recorded."""
        with self._lock:
            if self._is_closed or case in self._recorded:
                return None
            if case in self._files:
                return self._files[case]
            if self._folder is None:
                self._parent.mkdir(exist_ok=True)
                self._folder = OwnedFolder(self._parent, self._prefix)
                sync_folder(self._parent)
                sync_folder(self._parent.parent)
            file = _File(self._folder.path / f"{secrets.token_hex(8)}.jsonl")
            file.path.touch(0o600)
            self._files[case] = file
        sync_folder(file.path.parent)
        return file

    def answers_kept(self, case: str) -> int:
        return self._files[case].answers if case in self._files else 0

    def forget(self, case: str) -> None:
        """Remove the case's file, once the ledger has its attempt."""
        with self._lock:
            if file := self._files.pop(case, None):
                self._recorded.add(case)
                with suppress(OSError):
                    file.path.unlink()

    def close(self) -> None:
        """Release the folder. What the ledger does not have stays for the next command."""
        with self._lock:
            self._is_closed = True
            if self._folder is not None:
                self._folder.abandon()
                if not self._files:
                    _remove(self._folder.path)


class Recovery:
    """Records what killed commands have left."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._folders: list[Path] = []
        self._replies = 0

    def record(self, tx: Transaction, run: RunOnSplit) -> None:
        """Record each journalled attempt as a failure. The state must hold the run's whole split."""
        for folder in abandoned_folders(pending_folder(self._session.workspace.path), _prefix(self._session, run)):
            self._folders.append(folder)
            for path in sorted(folder.glob("*.jsonl")):
                steps = _steps_in(path)
                if steps and _is_unrecorded(steps[-1], run):
                    record_attempt(tx, run, tx.state.cases[steps[-1].case], _failure_of(steps), Redactor({}))
                    self._replies += steps[-1].answers

    def finish(self) -> None:
        """Remove the journals, after the commit."""
        for folder in self._folders:
            _remove(folder)
        if self._replies:
            replies = count(self._replies, "reply", "replies")
            self._session.notes.info(f"Recorded {replies} that an earlier command paid for, and did not get to save.")


def _steps_in(path: Path) -> list[_Step]:
    """Read a file, up to any line that was cut short."""
    steps = []
    with path.open("rb") as lines, suppress(ValueError):
        for line in lines:
            steps.append(_Step.model_validate_json(line))
    return steps


def _is_unrecorded(step: _Step, run: RunOnSplit) -> bool:
    return not run.is_closed and step.case not in run.predictions and run.failed_at.get(step.case) == step.failed_at


def _failure_of(steps: list[_Step]) -> Failure:
    last = steps[-1]
    parts = {"exchanges": [exchange for step in steps for exchange in step.exchanges]} | last.rest
    transcript = {name: Verbatim(part) for name, part in parts.items()}
    return Failure(last.cause, last.message, transcript, last.usage, last.answers)


def _remove(folder: Path) -> None:
    remove_folder(folder)
    with suppress(OSError):  # another command has its own there
        folder.parent.rmdir()
