"""Small files and ledgers that stand for large ones. Each command must end in 5 s, under a cap of 1 GB of memory.

Memory is the peak of the largest process. For an honest conversation it grows in line with the length, but the time
grows with the square, since every request is read whole. A report takes that time for each one that it shows.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from openpyxl import Workbook
from openpyxl.styles import Font

from measure import LEDGER, command, row

sys.path.append(str(Path(__file__).parents[1] / "support"))
from oversize import conversation, copies, gzipped, ledger_with, many_exchanges, workbook
from providers import OPENAI_KEY, agent_program
from servers import Server, chat

ROUNDS = 3
MOST_SECONDS = 5
HEADER = "id,question,cutoff\n"
CASE = "a,Ferry?,2025-01-01\n"
AS_JSON = '{"id":"a","question":"Ferry?","cutoff":"2025-01-01"}'
# A child's peak includes that of the process that it was forked from, so each command is started by a small one.
STARTER = """
import os, resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
open("peak", "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""
TURNS = (60, 120, 200)
TALKING = """
import random
messages = []
for turn in range({turns}):
    messages.append({{"role": "user", "content": random.randbytes(4300).hex(" ", 3)}})
    call("/v1/chat/completions", {{"messages": messages}})
report(None)
"""
too_slow = []


def sparse_workbook():
    book = Workbook()
    for cells in (["Cases"], ["id", "question", "cutoff"], ["a", "Ferry?", "2025-01-01"]):
        book.active.append(cells)
    book.active.merge_cells("A1:C1")
    book.active["Z100000"].font = Font(bold=True)
    book.save("sparse.xlsx")
    return "sparse.xlsx"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def once(words, status, expected, capped=True):
    """Seconds, and megabytes at the peak. `expected` is in what it prints, or in the page that it writes."""
    Path("report.html").unlink(missing_ok=True)
    with tempfile.TemporaryFile() as printed:
        began = time.perf_counter()
        starter = [sys.executable, "-S", "-c", STARTER, LEDGER]
        done = subprocess.run([*starter, *words], stdout=printed, stderr=printed, preexec_fn=cap if capped else None)
        seconds = time.perf_counter() - began
        printed.seek(0)
        said = Path("report.html").read_bytes() if Path("report.html").exists() else printed.read(50 * 2**20)
    assert done.returncode == status and expected.encode() in said, (words, done.returncode, said[-1000:])
    return seconds, int(Path("peak").read_text()) / 1000


def measure(what, file, words, status, expected):
    seconds, megabytes = map(median, zip(*(once(words, status, expected) for _ in range(ROUNDS)), strict=True))
    row(f"{words[0]}: {what} ({Path(file).stat().st_size // 1000:,} kB)", seconds, f"s {megabytes:5.0f} MB")
    if seconds > MOST_SECONDS:
        too_slow.append(f"{words[0]}: {what}")


def files():
    command("init")
    invalid = ["a", "Ferry?", "never"]
    for what, file, status, expected in (
        ("a sparse workbook", sparse_workbook(), 0, "1 declared"),
        ("one row of 1 GiB", gzipped("long.gz", f"{HEADER}a,", "a", 1024), 2, "limit of 64 MiB"),
        ("blank lines", gzipped("blank.gz", HEADER + CASE, "\n"), 0, "1 declared"),
        ("rows of empty quotes", gzipped("quotes.gz", HEADER + CASE, '"","",""\n'), 0, "1 declared"),
        ("blank lines after an open quote", gzipped("open.gz", f'{HEADER}a,"', "\n"), 2, "limit of 64 MiB"),
        ("row 2 is too short", gzipped("short.gz", HEADER, "x\n"), 2, "row 2"),
        ("row 2 has no date", gzipped("date.gz", f"{HEADER}b,Q?,never\n", CASE), 2, "row 2"),
        ("row 21 of JSON Lines is broken", gzipped("lines.gz", f"{AS_JSON}\n" * 20, "x\n"), 2, "row 21"),
        ("item 2 of a JSON list has only an id", gzipped("list.gz", f"[{AS_JSON},", '{"id":"b"},'), 2, "row 2"),
        ("31 million empty columns", gzipped("wide.gz", HEADER + CASE.strip(), ",", 30), 2, "20,000 columns"),
        (
            "a workbook whose row 2 has no date",
            workbook("rows.xlsx", [HEADER.strip().split(","), invalid], CASE.strip().split(","), 800_000),
            2,
            "row 2",
        ),
    ):
        measure(what, file, ["declare", file, "--dry-run"], status, expected)
    Path("case.csv").write_text(HEADER + CASE)
    command("declare", "case.csv")
    file = gzipped("predictions.gz", "id,probability\na,often\n", "a,0.5\n")
    measure("row 2 has no probability", file, ["predict", "r", file], 2, "row 2")
    file = gzipped("outcomes.gz", "id,outcome\na,maybe\n", "a,yes\n")
    measure("row 2 has no outcome", file, ["seal", file], 2, "row 2")


def runs():
    """An agent's own conversation through the gateway. Its time is that of a run, so it has no limit."""
    server = Server(lambda request: server.requests.clear() or chat("Go on."))
    os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY=OPENAI_KEY)
    for turns in TURNS:
        agent = agent_program(TALKING.format(turns=turns))
        words = ["run", f"r{turns}", "--agent", agent, "--gateway", "--evidence", "none"]
        seconds, megabytes = once(words, 0, "1 committed", capped=False)
        row(f"run: a conversation of {turns} turns", seconds, f"s {megabytes:5.0f} MB")
    server.stop()


def ledgers():
    def on(what, transcript, **outcomes):
        file = f"{len(list(Path().glob('*.db')))}.db"
        name = ledger_with(file, transcript)
        commands = {
            "report": ["report"],
            "show": ["show", "A", "--run", "r"],
            "blob": ["blob", name, "--unpack"],
            "reproduce": ["reproduce", "r"],
        }
        for key, (status, expected) in outcomes.items():
            measure(what, file, [*commands[key], "--db", file], status, expected)

    named = "limit of 20,000 exchanges"
    on("1.2 million exchanges", many_exchanges(1_200_000), report=(0, named), show=(0, named), reproduce=(1, named))
    short = copies([{"role": "user", "content": "x"}] * 500_000, 30)
    named = "limit of 1,000,000 values"
    on("30 copies of 500,000 messages", short, report=(0, named), show=(0, named), blob=(2, named))
    long = copies([{"role": "user", "content": "x" * 15_000_000}], 30)
    named = "limit of 320 MiB"
    on("30 copies of one message of 15 MB", long, report=(0, named), show=(0, named), blob=(2, named))
    for turns in TURNS:
        on(f"a conversation of {turns} turns", conversation(turns), report=(0, "assistant"), show=(0, "[assistant]"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = str(Path("keys").resolve())
        files()
        ledgers()
        runs()
    assert not too_slow, too_slow
