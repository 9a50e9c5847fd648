"""Timing whole commands, with the peak memory of all their processes.

A time includes the command's start-up. Memory is sampled five times a second, so a brief peak can be missed. Even timed
in turn, a ratio can move by a tenth between runs on a shared machine.
"""

import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from threading import Event, Thread
from typing import NamedTuple

import psutil

LEDGER = str(Path(sys.executable).with_name("ledger"))


def machine():
    cpu = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next(line for line in lines if "model name" in line).split(": ")[1]
    return f"{cpu}, {os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def megabytes_of(pid):
    """The resident memory of a process and all that it has started. One that has just ended has none."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]) / 1e6
    return 0


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # at the peak


def measured(*words):
    """Of a command that must succeed."""
    samples, ended = [0], Event()

    def watch():
        while not ended.wait(0.2):
            samples.append(megabytes_of(process.pid))

    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen([LEDGER, *map(str, words)], stdout=subprocess.DEVNULL, stderr=errors)
        Thread(target=watch, daemon=True).start()
        process.wait()
        seconds = time.perf_counter() - began
        ended.set()
        errors.seek(0)
        assert process.returncode == 0, (words, errors.read()[-2000:])
    return Measured(seconds, max(samples))


def command(*words):
    return measured(*words).seconds


def in_turn(rounds, works):
    """Each work's median, by its name. They take turns, since a shared machine's speed drifts."""
    results = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            results[name].append(work())
    return {name: _median(values) for name, values in results.items()}


def _median(values):
    if isinstance(values[0], Measured):
        return Measured(*map(median, zip(*values, strict=True)))
    if isinstance(values[0], dict):
        return {name: median(each[name] for each in values) for name in values[0]}
    return median(values)


def row(name, value, unit=""):
    print(f"{name:66} {value:12,.2f} {unit}", flush=True)


def beside(name, ours, other_name, other):
    """Two rows that compare one `Measured` with another."""
    row(
        f"{name}: {ours.seconds:.2f} s, over {other.seconds:.2f} s for {other_name}",
        ours.seconds / other.seconds,
        "times",
    )
    row(f"  {ours.megabytes:.0f} MB, over {other.megabytes:.0f} MB", ours.megabytes / other.megabytes, "times")
