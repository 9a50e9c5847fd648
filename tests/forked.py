"""A `ledger` command in a process of its own, forked from one that has already imported the product.

That takes a tenth of the time of a new interpreter. The docs' examples and the interface test start every command anew.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile

import ledger

_CONTEXT = multiprocessing.get_context("forkserver")
_OURS = [module.name for module in pkgutil.walk_packages(ledger.__path__, "ledger.")]
_CONTEXT.set_forkserver_preload([*_OURS, "ledger_cli.main", "httpcore", "scipy.special"])


def _main(words, folder, environment, outputs):
    from ledger_cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.argv = ["ledger", *words]
    main()


def run(words):
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        process = _CONTEXT.Process(
            target=_main, args=(words, os.getcwd(), dict(os.environ), [stdout.name, stderr.name])
        )
        process.start()
        process.join()
        return subprocess.CompletedProcess(words, process.exitcode, stdout.read().decode(), stderr.read().decode())
