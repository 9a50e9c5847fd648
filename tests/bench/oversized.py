"""Small files that stand for large ones, each declared under a cap of 1 GB of memory."""

import gzip
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from openpyxl import Workbook
from openpyxl.styles import Font

from measure import LEDGER, command, row


def workbook():
    book = Workbook()
    for cells in (["Cases"], ["id", "question", "cutoff"], ["a", "Ferry?", "2025-01-01"]):
        book.active.append(cells)
    book.active.merge_cells("A1:C1")
    book.active["Z100000"].font = Font(bold=True)
    book.save("sparse.xlsx")
    return "sparse.xlsx"


def one_long_row():
    with gzip.open("long.csv.gz", "wb") as file:
        file.write(b"id,question,cutoff\na,")
        for _ in range(1024):
            file.write(b"a" * 2**20)
    return "long.csv.gz"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def seconds_until(expected, path):
    began = time.perf_counter()
    done = subprocess.run([LEDGER, "declare", path, "--dry-run"], capture_output=True, text=True, preexec_fn=cap)
    assert expected in done.stdout + done.stderr, done.stderr
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = str(Path("keys").resolve())
        command("init")
        for path, expected in ((workbook(), "1 declared"), (one_long_row(), "limit of 64 MiB")):
            seconds = median(seconds_until(expected, path) for _ in range(5))
            row(f"{path}, of {Path(path).stat().st_size:,} bytes", seconds, "s")
