"""Data goes to stdout; messages and progress go to stderr. Users' text is never markup or an escape."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from ledger.kernel.text import visible

if TYPE_CHECKING:
    from rich.progress import Progress

    from ledger import Result

_STYLES = {"proved": "green", "failed": "bold red", "error": "bold red", "warning": "yellow", "unblinded": "yellow"}
_MOST_DRAWN = 500  # rows; beyond this, columns are only padded, which is far quicker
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
    """Only the last column wraps, and only on a terminal. Nothing is ever cut."""
    values = list(rows)
    texts = [[cell(value) for value in row] for row in [headers, *values]]
    numeric = [_is_numeric(row[at] for row in values) for at in range(len(headers))]
    widths = [max(len(row[at]) for row in texts) for at in range(len(headers))]
    room_for_last = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
    if sys.stdout.isatty() and len(values) <= _MOST_DRAWN and room_for_last >= min(widths[-1], _NARROWEST_WRAP):
        _draw(texts, numeric)
        return
    for row in texts:
        parts = zip(row, widths, numeric, strict=True)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in parts).rstrip())


def _draw(texts: list[list[str]], numeric: list[bool]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for at, (header, right) in enumerate(zip(texts[0], numeric, strict=True)):
        grid.add_column(
            Text(header), justify="right" if right else "left", no_wrap=at < len(numeric) - 1, overflow="fold"
        )
    for row in texts[1:]:
        grid.add_row(*(Text(text, _STYLES.get(text, "")) for text in row))
    Console().print(grid)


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
