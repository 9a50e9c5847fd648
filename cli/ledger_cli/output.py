"""Data goes to stdout; messages and progress go to stderr. Users' text is never markup or an escape."""

import json
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

import click

from ledger.kernel.text import visible

if TYPE_CHECKING:
    from rich.progress import Progress

    from ledger import Result

_COLOURS = {"proved": "green", "failed": "red", "error": "red", "warning": "yellow", "unblinded": "yellow"}
_GAP = "  "
_NARROWEST_WRAP = 24  # characters
_said: set[str] = set()


def say(message: str) -> None:
    """The terminal may be gone, or the program that reads the messages. That must not keep answers from being saved."""
    try:
        print(visible(message), file=sys.stderr)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """So that Python does not meet a closed pipe or a full disk again, also as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def notes(messages: Iterable[str]) -> None:
    """A note that the library announced early comes again with its result, and is said once."""
    for message in messages:
        if message not in _said:
            _said.add(message)
            say(message)


def relay_announcements() -> None:
    import logging

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notes([record.getMessage()])

    log = logging.getLogger("ledger")
    log.addHandler(Relay())
    log.propagate = False  # an agent may set up logging of its own
    # Dask logs pages of tracebacks when its scheduler dies. The command says so in a line.
    for name in ("distributed.client", "distributed.batched", "tornado.application"):
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)


def line(text: str = "") -> None:
    print(visible(text))


def _wrapped(text: str, indent: int = 0) -> list[str]:
    """Wrap only on a terminal, so that a program can search for a whole sentence."""
    room = shutil.get_terminal_size().columns - indent
    if sys.stdout.isatty() and room >= _NARROWEST_WRAP:
        return textwrap.wrap(text, room, break_on_hyphens=False) or [""]
    return [text]


def paragraph(text: str) -> None:
    """Print a text that may hold users' strings, none of which can then begin a line of its own."""
    for part in _wrapped(cell(text)):
        print(part)


def labelled(pairs: Sequence[tuple[str, str]]) -> None:
    """Print each text beside its label, with no heading."""
    indent = max(len(label) for label, _ in pairs) + len(_GAP)
    for label, text in pairs:
        print(label.ljust(indent) + f"\n{' ' * indent}".join(_wrapped(cell(text), indent)))


def emit(value: Any) -> None:
    print(json.dumps(value, default=str))


def result(found: "Result", as_json: bool, headline: str) -> None:
    if as_json:
        emit(found.to_dict())
    else:
        counts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in found.counts.items() if n)
        line(f"{headline}: {counts or 'nothing to do'}")
    notes(found.notes)


def cell(value: Any) -> str:
    """A value as one line of text."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6f}" if value == 0 or 1e-4 <= abs(value) < 1e6 else f"{value:.2e}"
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | tuple) else str(value)
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _is_numeric(column: Iterable[Any]) -> bool:
    types = {type(value) for value in column if value is not None}
    return len(types) > 0 and types <= {int, float}


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns. Only the last one wraps, and only on a terminal. Nothing is ever cut.

    This is not `rich.table`, which takes fifty times as long for each row, and would slow the start of every `verify`.
    """
    from rich.cells import cell_len

    values = list(rows)
    texts = [[cell(value) for value in row] for row in [headers, *values]]
    numeric = [_is_numeric(row[at] for row in values) for at in range(len(headers))]
    widths = [max(cell_len(row[at]) for row in texts) for at in range(len(headers))]
    indent = sum(width + len(_GAP) for width in widths[:-1])
    room = shutil.get_terminal_size().columns - indent
    on_a_terminal = sys.stdout.isatty()
    has_colour = on_a_terminal and not os.environ.get("NO_COLOR")
    for number, row in enumerate(texts):
        overflow: list[str] = []
        if on_a_terminal and _NARROWEST_WRAP <= room < cell_len(row[-1]):
            row[-1], *overflow = textwrap.wrap(row[-1], room) or [""]
        padded = []
        for text, width, is_numeric in zip(row, widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            if has_colour and number == 0:
                text = click.style(text, bold=True)
            elif has_colour and text in _COLOURS:
                text = click.style(text, fg=_COLOURS[text])
            padded.append(padding + text if is_numeric else text + padding)
        print(_GAP.join(padded).rstrip())
        for part in overflow:
            print(" " * indent + part)


def records(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    columns = columns or list(rows[0])
    table(columns, ([row.get(name) for name in columns] for row in rows))


class ProgressBar:
    """A progress bar that appears on a terminal, once the work has taken half a second."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._progress: Progress | None = None

    def __call__(self, task: str, done: int, total: int) -> None:
        if done >= total:
            self.close()
            return
        if self._progress is None and time.monotonic() - self._began > 0.5 and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
            self._progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.start()
            self._progress.add_task(task)
        if self._progress is not None:
            (only_task,) = self._progress.task_ids
            self._progress.update(only_task, description=task, completed=done, total=total)

    def close(self) -> None:
        if self._progress is not None:
            try:
                self._progress.stop()
            except OSError:
                silence(sys.stderr)
            self._progress = None
