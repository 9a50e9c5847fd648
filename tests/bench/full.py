"""The whole benchmark, in parts: python tests/bench/full.py FOLDER [PART...]

Each part runs in a process of its own, under a cap on memory, and saves its result in FOLDER/results. A part that has a
result is not run again, so repeat the command to go on after an interruption. Delete a result to measure it anew.

It needs the extra `bench`, bubblewrap, Chromium and about 10 GB of disk, and takes over an hour.
The ledgers that it builds are kept too, so name a new folder to measure changed code.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import click

from growth import COMMANDS
from measure import machine, megabytes_of


def parts(shrink):
    """Each one's script and arguments."""
    cases = 200_000 // shrink
    return {
        "runs": ["runs.py", max(500 // shrink, 20)],
        "apply": ["apply.py", max(100 // shrink, 4), 10_000 // shrink],
        "rounds": ["rounds.py", max(100 // shrink, 4)],
        "corpus": ["corpus.py", 1_000_000 // shrink],
        "common-words": ["common_words.py", max(20_000 // shrink, 400)],
        "series": ["series.py", 2000 // shrink],
        **{f"bulk-{name}": ["bulk.py", name, 40_000 // shrink] for name in ("write", "run")},
        **{f"million-{name}": ["million.py", name, cases] for name in ("verify", "views", "quick")},
        **{f"copies-{name}": ["copies.py", name, cases] for name in ("plain", "reasoned")},
        **{f"growth-{name}": ["growth.py", name, cases] for name in COMMANDS},
        **{name: [f"{name}.py"] for name in ("throughput", "sandbox", "report", "oversized")},
    }


def problem_running(script, *arguments, folder, output, cap):
    """Or None, if the part ran to its end."""
    words = [sys.executable, Path(__file__).resolve().with_name(script), *map(str, arguments)]
    process = subprocess.Popen(words, cwd=folder, stdout=output, start_new_session=True)
    try:
        while process.poll() is None:
            if megabytes_of(process.pid) > cap:
                return f"it took over {cap:,} MB"
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return f"it exited with status {process.returncode}" if process.returncode else None


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("patterns", metavar="[PART...]", nargs=-1)
@click.option("--max-memory", default=4000, show_default=True, help="For each part with all its processes, in MB.")
@click.option("--shrink", type=click.IntRange(1, 100), default=1, help="Divide the large sizes by this, for a trial.")
def main(folder, patterns, max_memory, shrink):
    every = parts(shrink)
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in every):
            raise click.UsageError(f"no part matches {pattern}. The parts are: {', '.join(every)}.")
    results = folder / ("results" if shrink == 1 else f"results-shrunk-{shrink}")
    results.mkdir(parents=True, exist_ok=True)
    failed = []
    for name, words in every.items():
        if patterns and not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        result = results / f"{name}.txt"
        if not result.exists():
            draft = result.with_suffix(".unfinished")
            with draft.open("w") as output:
                print(f"# {name}: {machine()}", file=output, flush=True)
                problem = problem_running(*words, folder=folder, output=output, cap=max_memory)
            if problem:
                print(f"# {name} failed: {problem}.", flush=True)
                failed.append(name)
                continue
            draft.rename(result)
        print(result.read_text(), end="", flush=True)
    if failed:
        sys.exit(f"These parts have no result: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
