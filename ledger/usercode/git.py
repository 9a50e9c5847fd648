"""The git checkout in which a run is started."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def checkout_of(agent_files: Sequence[Path], ledger: Path) -> dict[str, Any]:
    """Its commit, and whether it is dirty: a tracked file but the ledger has changed, or the agent's is untracked."""
    try:
        top, commit = _git("rev-parse", "--show-toplevel", "HEAD").splitlines()
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
    root = Path(top).resolve()
    own = {file.resolve() for file in agent_files if file.resolve().is_relative_to(root)}
    try:
        changed = _paths(root, "diff", "--name-only", "-z", "HEAD") - {ledger.resolve()}
        untracked = own - _paths(root, "ls-files", "-z") if own else set()
    except (OSError, subprocess.SubprocessError):
        return {"git_commit": commit}
    return {"git_commit": commit, "git_dirty": bool(changed or untracked)}


def _git(*words: str) -> str:
    done = subprocess.run(["git", "--no-optional-locks", *words], capture_output=True, timeout=5, check=True)
    return os.fsdecode(done.stdout)


def _paths(root: Path, *words: str) -> set[Path]:
    return {root / name for name in _git("-C", str(root), *words).split("\0") if name}
