"""Runs `ledger` commands under strace, each in a fork of this process, so that the library is imported once.

Each line of input is JSON: strace's words, then the command's. A line is printed when the command has ended.
The command's output is in the files `stdout` and `stderr`.
"""

import json
import os
import sys

import ledger.api
import ledger.study.predict
import ledger.study.reveal  # noqa: F401
from ledger_cli.main import main


def trace(strace, command):
    """This process becomes strace, which may attach to its own child even where ptrace is restricted."""
    heard, said = os.pipe()
    if child := os.fork():
        os.dup2(said, 2)
        os.execvp("strace", ["strace", *strace, "-p", str(child)])
    os.close(said)
    for number, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    with open(heard, closefd=False) as messages:
        if not any(line.endswith(" attached\n") for line in messages):
            sys.exit("strace did not attach")
    sys.argv[1:] = command
    main()


if __name__ == "__main__":
    for line in sys.stdin:
        if not (tracer := os.fork()):
            trace(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(tracer, 0)[1]), flush=True)
