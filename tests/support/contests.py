"""Entries, as a stranger could write them by hand, and a study file that runs them."""

import base64
import json
from pathlib import Path

from providers import CLIENT
from studies import CASES, Study, jsonl, write


def enter(name, words, files=None, **fields):
    """Write entries/NAME.bundle for a program, and return it as a SPEC."""
    listed = [
        {"path": path, "executable": False, "content": base64.urlsafe_b64encode(text.encode()).decode()}
        for path, text in (files or {}).items()
    ]
    bundle = {"entry": {"words": words}, "main": None, "files": listed, "packages": {"declared": [], "pins": []}}
    Path("entries").mkdir(exist_ok=True)
    return "bundle:" + write(f"entries/{name}.bundle", json.dumps(bundle | fields))


def enter_guess(name, probability):
    return enter(name, ["echo", str(probability)])


def enter_program(name, lines, **fields):
    """The lines follow those of `providers.CLIENT`."""
    return enter(name, ["python3", "-S", "a.py"], {"a.py": CLIENT + lines}, **fields)


def host(keys="", cases=CASES, **options):
    """Apply a study file that runs the folder of entries, with these further keys."""
    jsonl("cases.jsonl", cases)
    write("study.toml", f'[[cases]]\nfile = "cases.jsonl"\n[runs."{{entry}}"]\nagent = "bundle:entries"\n{keys}')
    return Study.apply(**options)


def causes(run):
    return {data["case"]: data["cause"] for data in Study.open().data("prediction.failed") if data["run"] == run}


def states():
    return {row["run"]: row["state"] for row in Study.open().rows("runs")}
