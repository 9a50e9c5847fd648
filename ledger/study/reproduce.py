"""Running one run's agent again, and exporting a stored agent for review."""

import json
import shlex
from pathlib import Path

from ledger.kernel.bundles import Bundle, PythonEntry, decode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unverified
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import count, some
from ledger.results import Notes, Result, announce
from ledger.sandbox import bundles
from ledger.sandbox.reproduction import Reproducer, changed_packages
from ledger.scoring import baselines
from ledger.settings.checking import ReproduceSettings
from ledger.store.workspace import Workspace
from ledger.study.replay import sound_replay
from ledger.verdict.names import run_named, tested_version
from ledger.verdict.reproduction import Reproduction
from ledger.verdict.subject import subject_of


def reproduce(workspace: Workspace, settings: ReproduceSettings) -> Result:
    reproducer = Reproducer(workspace, settings, settings.sample)
    with sound_replay(workspace, detail=True) as replay:
        name = tested_version(replay.state, settings.run, [settings.split] if settings.split else [])
        runs = _runs_of(replay.state, name, settings.split)
        found = reproducer(replay, runs)
        packages = {package: each for run in runs for package, each in changed_packages(replay, run).items()}
    for each in found:
        if each.obstacle is not None:
            raise Unverified(Code.NOT_REPRODUCED, f"{each.run} {each.obstacle}.")

    mismatches = [mismatch for each in found for mismatch in each.mismatches]
    cases = {
        "differed": [mismatch.case for mismatch in mismatches if not mismatch.has_diverged],
        "diverged": [mismatch.case for mismatch in mismatches if mismatch.has_diverged],
    }
    counts = {"matched": sum(each.matched for each in found)} | {word: len(ids) for word, ids in cases.items()}
    details = {
        "ok": not mismatches,
        "run": name,
        "splits": [run.split.name for run in runs],
        "predictions": sum(len(run.predictions) for run in runs),
        "model_replies": sum(each.model_replies for each in found),
        "first": {"case": mismatches[0].case, "message": mismatches[0].message} if mismatches else None,
        "packages": packages,
    }
    return Result(counts, cases, details, _notes(found).texts())


def _runs_of(state: State, name: str, split: str | None) -> list[RunOnSplit]:
    run = run_named(state, name)
    if split is not None and split not in run.splits:
        raise InputError(f'run "{name}" has not taken on "{split}", only {some(run.splits, 20)}.')
    runs = [each for each in subject_of(state, name, split).runs if each.predictions]
    if run.is_training or not runs:
        raise Unverified(Code.NOT_REPRODUCED, f'run "{name}" has no prediction to make again, training apart.')
    return runs


def _notes(found: list[Reproduction]) -> Notes:
    notes = Notes()
    for hint in dict.fromkeys(hint for each in found for hint in each.hints):
        notes.info(hint)
    tried = sum(each.matched + len(each.mismatches) for each in found)
    predictions = sum(len(each.run.predictions) for each in found)
    if tried < predictions:
        notes.info(f"This was a sample of {tried:,} of its {predictions:,} predictions, drawn on this machine.")
    if unanswered := sum(len(each.run.unanswered()) for each in found):
        notes.info(f"It has no prediction for {count(unanswered, 'case')}, on which it was not run.")
    agent = found[0].run.agent
    if agent.kind == baselines.MEAN:
        notes.info("A mean follows from other runs. Reproduce those too, as `verify --reproduce` does.")
    if any(each.model_replies for each in found):
        notes.info("The model's replies are as the operator recorded them, and a model may have memorised an outcome.")
    if agent.bundle is not None:
        notes.info("A bundle can have answers written into it. Read it: `ledger export agent --run NAME -o DIR`.")
    return notes


def export_agent(workspace: Workspace, name: str, folder: Path) -> None:
    """Write a bundle's files, or a model's prompt, to a folder."""
    with sound_replay(workspace) as replay:
        run = run_named(replay.state, name)
        if run.stored is None:
            raise InputError(f'run "{name}" does not store its agent. That takes --sandbox, or an openai: agent.')
        blob = replay.store.blob(run.stored)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another.", Code.EXISTS)
    config = run.agent.config
    if run.agent.bundle is None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prompt.txt").write_bytes(blob)
    else:
        try:
            bundle = decode_bundle(blob)
        except ValueError:
            raise Unverified(Code.NOT_REPRODUCED, f'run "{name}" has a bundle that cannot be read.') from None
        bundles.write_files(bundle, folder)
        _announce_entry_point(bundle)
        config = config or bundle.config
    if config:
        announce(f"Its config is {json.dumps(config, ensure_ascii=False)}.")


def _announce_entry_point(bundle: Bundle) -> None:
    if isinstance(bundle.entry, PythonEntry):
        announce(f"The agent is {bundle.main}:{bundle.entry.function}.")
    else:
        announce(f"The agent is cmd:{shlex.join(bundle.entry.words)}.".replace("\n", "\\n"))
    if bundle.packages is not None and bundle.packages.pins:
        announce(f"Its packages are {', '.join(f'{each.name}=={each.version}' for each in bundle.packages.pins)}.")
    if hidden := [file.path for file in bundle.files if "/." in f"/{file.path}"]:
        announce(f"It has hidden files: {some(hidden, 20)}.")
