"""A ledger whose writer was killed can be read, and reading changes neither it nor its journal."""

import subprocess
import sys
from pathlib import Path

import pytest

from ledger.kernel.log.reader import HotJournal, Store
from studies import cli

pytestmark = pytest.mark.slow

KILLED_WRITER = """
import os, sqlite3
db = sqlite3.connect("ledger.db", isolation_level=None)
db.executescript("PRAGMA cache_size = 1; BEGIN; INSERT INTO blobs VALUES ('junk', zeroblob(1000000));")
os._exit(0)
"""


def kill_a_writer():
    subprocess.run([sys.executable, "-c", KILLED_WRITER], check=True)
    assert Path("ledger.db-journal").exists()


def files():
    return {path: path.read_bytes() for path in Path().glob("ledger.db*")}


@pytest.mark.parametrize("command", ["verify", "replay", "status", "log", "show A", "audit", "checkpoint"])
def test_a_reading_command_sees_the_ledger_as_it_was(finished, command):
    before = cli(*command.split()).stdout
    kill_a_writer()
    left = files()
    assert cli(*command.split()).stdout == before
    assert files() == left


def test_the_kernel_alone_refuses_it(finished):
    kill_a_writer()
    with pytest.raises(HotJournal):
        Store(finished.path)
