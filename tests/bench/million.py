"""A ledger of a million events, beside its peers: python tests/bench/million.py [CASES]

Each case is declared, sealed, fetched (five documents of its own), predicted and revealed, all by the
commands. The same study is also built at a tenth of the size, and at a thousand events. CASES is
200,000 unless given, and at least 3,000.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import peers
from inputs import write_inputs
from ledger import Ledger
from measure import command, machine, peak_megabytes, row, timed

sys.path.append(str(Path(__file__).parent.parent))
from authorities import Tsa
from servers import Server

# The commands that keep every event in memory.
DETAILED = {
    "compare": [],
    "audit": [],
    "sql": ["SELECT count(*) FROM case_timeline WHERE NOT before_access"],
    "report": [],
    "export": ["predictions", "-o", "export.csv"],
}


def beside(peer, *words):
    """The medians of three rounds of a command and its peer, taken in turn since the machine's speed drifts."""
    shutil.copy("ledger.db", "before.db")
    rounds = []
    for _ in range(3):
        shutil.copy("before.db", "ledger.db")
        os.sync()
        rounds.append((command(*words), peer()))
    os.remove("before.db")
    return map(median, zip(*rounds, strict=True))


def rare_commands(cases):
    """On a copy. `close` and `correct` touch every case, and `void` a tenth of them."""
    shutil.copy("ledger.db", "copy.db")
    command("predict", "partial", "one-0.csv", "--unblinded", "--db", "copy.db")
    authority = Server(Tsa())
    lines = {
        "anchor": ["--tsa", authority.url],
        "close": ["partial"],
        "correct": ["corrections.csv", "--reason", "ties"],
        "void": [*(f"case-{n:07}" for n in range(0, cases, 10)), "--reason", "ill-posed"],
    }
    seconds = {name: command(name, *words, "--db", "copy.db") for name, words in lines.items()}
    authority.stop()
    os.remove("copy.db")
    seconds["fork"] = command("fork", "ledger.db", "copy.db")
    os.remove("copy.db")
    return seconds


def study(cases):
    """Seconds for each command at one size, and microseconds an event for eventsourcing."""
    os.makedirs(f"{cases}")
    os.chdir(f"{cases}")
    write_inputs(cases)
    command("init")
    peer, seconds, theirs = peers.EventSourcing(), {}, {}
    seconds["declare"], theirs["declare"] = beside(lambda: peer.append(cases), "declare", "cases.csv")
    seconds["seal"] = command("seal", "outcomes.csv")
    seconds["fetch"] = command("fetch", "--source", "corpus:corpus.csv")
    shutil.copy("ledger.db", "copy.db")
    os.sync()
    seconds["run"] = command("run", "instant", "--agent", "agent.py:agent", "--db", "copy.db")
    os.remove("copy.db")
    seconds["predict"], theirs["predict"] = beside(lambda: peer.append(cases), "predict", "bulk", "predictions.csv")
    seconds |= {name: command(name) for name in ("reveal", "score", "replay", "status", "log", "checkpoint")}
    seconds |= {name: command(name, *words) for name, words in DETAILED.items()} | rare_commands(cases)
    seconds["verify"], theirs["verify"] = beside(peer.replay, "verify")
    seconds["events"] = Ledger.open().checkpoint()["size"]
    os.chdir("..")
    return seconds, theirs


def quick_commands(*sizes):
    """On the small and the large ledger in turn. The first prediction also starts its run."""
    lines = {
        "show": lambda folder, n: ["show", "case-0000100"],
        "brief": lambda folder, n: ["brief", "case-0000100"],
        "one-row predict": lambda folder, n: ["predict", "single", f"{folder}/one-{n}.csv", "--unblinded"],
    }
    for name, words in lines.items():
        rounds = [[command(*words(size, n), "--db", f"{size}/ledger.db") for size in sizes] for n in range(8)]
        small, large = map(median, zip(*rounds, strict=True))
        row(f"{name}: {large:.3f} s, over {small:.3f} s at 1,000 events", large / small, "times")


def one_event_a_commit(events):
    ledger = Ledger.init("single.db")
    rows = ([{"id": n, "question": f"Question {n}?", "cutoff": "2025-01-01"}] for n in range(events))
    row("one event a commit: declare", 1e6 * timed(lambda: [*map(ledger.declare, rows)]) / events, "µs an event")
    row("one event a commit: verify, in process", 1e6 * timed(ledger.verify) / events, "µs an event")


def main(cases):
    if cases < 3000:
        sys.exit("CASES must be at least 3,000, so that a tenth of it is above the smallest study.")
    print(machine())
    _, (tenth, _), (large, theirs) = study(200), study(cases // 10), study(cases)
    events = large.pop("events")
    row(f"the ledger of {events:,} events", os.path.getsize(f"{cases}/ledger.db") / 1e6, "MB")
    row("verify", 1e6 * large["verify"] / events, "µs an event")
    row("  eventsourcing replay", theirs["verify"], "µs an event")
    row("  preregister verify", peers.preregister(cases // 4), "µs an event")
    row("  bare scan and SHA-256", peers.bare_scan(f"{cases}/ledger.db", events), "µs an event")
    for name in ("declare", "predict"):
        row(f"bulk {name}", 1e6 * large[name] / cases, "µs an event")
        row("  eventsourcing append", theirs[name], "µs an event")
    row("run with an instant agent", 1e6 * large["run"] / cases, "µs a case")
    row("  Inspect AI", peers.inspect_ai(2000), "µs a case")
    for name, words in ({"verify": []} | DETAILED).items():
        row(f"{name}: peak memory of both processes", peak_megabytes(name, *words, "--db", f"{cases}/ledger.db"), "MB")
    quick_commands(200, cases)
    for name, seconds in large.items():
        row(f"{name}: {seconds:.1f} s, over {tenth[name]:.1f} s at a tenth", seconds / tenth[name], "times")
    row("--help", 1000 * median(command("--help") for _ in range(11)), "ms")
    one_event_a_commit(5000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = folder
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
