"""Caveats about the rows of a file that never became cases."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.fields import FileRows
from ledger.kernel.state import DeclaredFile, Split, State
from ledger.kernel.text import count, listed, some


def _files_of(state: State, splits: Sequence[Split]) -> list[DeclaredFile]:
    names = {split.name for split in splits}
    return [file for file in state.files if not names.isdisjoint(file.splits)]


def _in_splits(files: Sequence[DeclaredFile]) -> str:
    return some(dict.fromkeys(name for file in files for name in file.splits), 3)


def rows_by_option(counts: FileRows) -> Counter[str]:
    """How many each left out, if any."""
    rows: Counter[str] = Counter()
    for each in counts["left_out"]:
        rows[f'--{each["option"]} on "{each["column"]:.60}"'] += each["rows"]
    rows["--skip-invalid"] = counts["invalid"]
    return +rows


def worded(rows: Counter[str]) -> str:
    return listed((f"{number:,} by {option}" for option, number in rows.items()), 20)


def left_out(state: State, splits: Sequence[Split]) -> Iterator[Finding]:
    files = [file for file in _files_of(state, splits) if rows_by_option(file.counts)]
    if not files:
        return
    rows: Counter[str] = Counter()
    for file in files:
        rows.update(rows_by_option(file.counts))
    read = sum(file.counts["rows"] for file in files)
    message = f"of {count(read, 'row')} read for {_in_splits(files)}, {rows.total():,} were left out: {worded(rows)}"
    yield Finding(Code.ROWS_LEFT_OUT, message, files[0].seq)


def filtered_by_outcome(state: State, splits: Sequence[Split]) -> Iterator[Finding]:
    rows = 0
    files = []
    for file in _files_of(state, splits):
        by_filters = sum(each["rows"] for each in file.counts["left_out"] if each["by_outcome"])
        if by_outcome := by_filters + file.counts["invalid_outcomes"]:
            rows += by_outcome
            files.append(file)
    if files:
        message = f"their outcomes kept {count(rows, 'row')} out of {_in_splits(files)}"
        yield Finding(Code.FILTERED_BY_OUTCOME, message, files[0].seq)
