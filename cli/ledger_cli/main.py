"""The command group, and what becomes of a failure."""

import gc
import io
import os
import signal
import sys
import time
from typing import Any, NoReturn

import click

from ledger import __version__
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.stopping import is_out_of_files, too_many_files
from ledger_cli import checking, keys, publishing, reading, running, study
from ledger_cli.commands import StrictGroup
from ledger_cli.output import emit, say, silence

SECTIONS = {
    "Common commands": (study.demo, study.apply, checking.verify, reading.compare, checking.report, reading.status),
    "Publish and check": (publishing.attest, publishing.publish, checking.audit, checking.reproduce, running.pack),
    "Take the steps of `apply` one by one": (
        study.init,
        study.declare,
        study.seal,
        running.fetch,
        running.register,
        running.run,
        running.predict,
        running.close,
        study.reveal,
        reading.score,
    ),
    "Fix mistakes": (study.void, study.correct),
    "Look closer": (
        running.brief,
        reading.show,
        reading.replay,
        reading.sql,
        reading.export,
        reading.log,
        reading.blob,
    ),
    "Share a study": (keys.key, checking.checkpoint, checking.anchor, study.fork),
}


class Sections(StrictGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # click would first write to a terminal that may be gone
            say("")
            raise click.Abort from interrupt

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:10}", command.get_short_help_str(66)) for command in commands])


@click.group(
    cls=Sections,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="eval-ledger")
def cli() -> None:
    """Backtest prediction agents on a signed, append-only ledger.

    \b
    ledger demo            tries it on a real study
    ledger apply --reveal  runs the study that study.toml describes
    ledger verify          gives one verdict on its score

    `ledger COMMAND --help` lists a command's options.
    """


def _status_of(error: LedgerError) -> int:
    """The class decides, and not the code: an unusable cell gives 2, though it has the code of a rule."""
    if isinstance(error, InputError):
        return 2
    if isinstance(error, Unavailable):
        return 3
    return 1


def _fail(error: LedgerError, status: int) -> NoReturn:
    try:
        say(str(error))
        if "--json" in sys.argv:
            emit({"ok": False, "error": {"code": error.code, "message": error.message, "cases": error.cases}})
        sys.stdout.flush()
    except OSError:
        silence(sys.stdout)
    sys.exit(status)


class _Interrupts:
    """Turns signals into KeyboardInterrupt. A second one gives up unsaved answers, so only the user's own may count."""

    def __init__(self) -> None:
        self._last_at: float | None = None
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number is not None and signal.getsignal(number) != signal.SIG_IGN:  # as `nohup` leaves SIGHUP
                signal.signal(number, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        if self._last_at is not None:
            is_an_echo = time.monotonic() - self._last_at < 0.1  # a wrapper may pass on what we got too
            if is_an_echo or signal.Signals(number).name == "SIGHUP":
                return
        self._last_at = time.monotonic()
        raise KeyboardInterrupt


def _what_was_kept(error: BaseException) -> str:
    """A command that was paying for answers has put that in a note. It is to follow a sentence."""
    return "".join(f" {note}" for note in getattr(error, "__notes__", []))


def _interrupted(error: BaseException) -> LedgerError:
    kept = _what_was_kept(error.__cause__ or error)
    said = f"the command was stopped.{kept}" if kept else "finished work is in the ledger."
    return LedgerError(Code.INTERRUPTED, f"{said} Repeat the command to go on.")


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    _Interrupts()
    gc.set_threshold(0)  # the cycle collector would walk a large state again and again
    try:
        try:
            status = cli.main(prog_name="ledger", standalone_mode=False)
        finally:
            gc.freeze()  # the process is ending, and a large state would take seconds to collect
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt) as error:
        _fail(_interrupted(error), 130)
    except LedgerError as error:
        _fail(error, _status_of(error))
    except BrokenPipeError:
        silence(sys.stdout)
        sys.exit(141)  # as if SIGPIPE had ended it
    except UnicodeError:
        _fail(InputError("an argument is not valid Unicode text. Check the terminal's encoding."), 2)
    except OSError as error:
        message = f"{error}. Check the path, the disk and the permissions."
        if is_out_of_files(error):
            message = too_many_files().message
        _fail(Unavailable(Code.STORAGE, message + _what_was_kept(error)), 3)
    except MemoryError as error:
        message = "there is too little memory. Free some, or give a large file in parts."
        _fail(Unavailable(Code.STORAGE, message + _what_was_kept(error)), 3)
    except Exception as error:
        if os.environ.get("LEDGER_DEBUG"):
            raise
        message = f"{type(error).__name__}: {error}. This is a bug; LEDGER_DEBUG=1 shows where."
        _fail(Unavailable(Code.INTERNAL_ERROR, message + _what_was_kept(error)), 3)
    sys.exit(status or 0)
