"""Timing whole commands, with the peak memory of all their processes."""

import os
import platform
import sqlite3
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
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


def command(*words):
    return timed(lambda: subprocess.run([LEDGER, *map(str, words)], check=True, capture_output=True))


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # at the peak


def run_measured(words):
    began = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            peak = max(peak, sum(each.memory_info().rss for each in [parent, *parent.children()]))
        time.sleep(0.03)
    assert process.returncode == 0
    return Measured(time.perf_counter() - began, peak / 1e6)


def peak_megabytes(*words):
    return run_measured([LEDGER, *map(str, words)]).megabytes


def row(name, value, unit=""):
    print(f"{name:58} {value:12,.2f} {unit}", flush=True)
