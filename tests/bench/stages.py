"""What the parts of the benchmark share. Each thing is made once in the current folder, and kept for the next part.

The study has one run. Each of its cases is declared, sealed, fetched with five documents of its own, predicted and
revealed, so it has five events for each case.
"""

import os
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

from inputs import write_inputs
from measure import command

os.environ["LEDGER_HOME"] = "home"  # beside each ledger, so that a copy does not remember another copy's reveal

FOLDER = Path.cwd()
# Each stage is named after the command that reaches it from the one before.
STAGES = {
    "init": [],
    "declare": ["cases.csv"],
    "seal": ["outcomes.csv"],
    "fetch": ["--source", "corpus:corpus.csv"],
    "predict": ["bulk", "predictions.csv"],
    "reveal": [],
    "score": [],
}


def kept(name, make):
    """A folder that `make` fills. It gets its name only once it is whole."""
    folder = FOLDER / name
    if not folder.exists():
        draft = FOLDER / f"{name}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        with chdir(draft):
            make()
        draft.rename(folder)
    return folder


def _fill_from(folder):
    """Copy a ledger and its keys into the current folder. Input files are only read, so those are linked."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.copytree(path, path.name)
        elif path.suffix == ".db":
            shutil.copy(path, path.name)
        else:
            os.link(path, path.name)
    os.sync()


@contextmanager
def copy_of(folder):
    scratch = FOLDER / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    with chdir(scratch):
        _fill_from(folder)
        yield
    shutil.rmtree(scratch)


def study(cases, stage="score"):
    """The folder of the study once that command has run."""
    names = list(STAGES)

    def make():
        if stage == "init":
            write_inputs(cases)
        else:
            _fill_from(study(cases, names[names.index(stage) - 1]))
        command(stage, *STAGES[stage])

    return kept(f"{cases}-{stage}", make)


def reasoned_study(cases):
    """The same study, finished, in which each prediction has a rationale of 60 words."""

    def make():
        _fill_from(study(cases, "fetch"))
        command("predict", "bulk", "reasoned.csv")
        command("reveal")
        command("score")

    return kept(f"{cases}-reasoned", make)
