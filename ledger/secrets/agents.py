"""Scanning the parts of an agent that stay public for secrets: its config, command, prompt and bundle."""

import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from ledger.kernel.bundles import ProgramEntry, decode_bundle
from ledger.kernel.fields import AgentPins
from ledger.kernel.text import readable
from ledger.secrets.detection import Secrets, is_dotenv, secret_in_settings, secret_in_text

ADVICE = "Take it out, and let the agent read it from the environment. If it is no secret, give it another name."


def secret_in_agent(agent: AgentPins, stored: bytes | None, known: Secrets) -> str | None:
    """Describe the first secret and where it is, without disclosing it. Return None if there is none."""
    for place, what in _findings(agent, stored, known):
        if what is not None:
            return f"{place} holds {what}"
    return None


def _findings(agent: AgentPins, stored: bytes | None, known: Secrets) -> Iterator[tuple[str, str | None]]:
    yield "the config", secret_in_settings(agent.config, known)
    if agent.kind == "command":
        yield "the command", _in_command(agent.name, known)
    else:
        yield "the agent's name", secret_in_text(agent.name, known)
    for path in agent.files or ():
        yield "--include", _in_path(path, known)
    if stored is None:
        return
    if agent.bundle is None:
        yield "the prompt", secret_in_text(readable(stored), known)
        return
    try:
        bundle = decode_bundle(stored)
    except ValueError:  # verification warns about that
        return
    yield "the config", secret_in_settings(bundle.config, known)
    if agent.is_entry and isinstance(bundle.entry, ProgramEntry):  # whose pins do not have its command
        yield "the command", _in_command(shlex.join(bundle.entry.words), known)
    for file in bundle.files:
        yield "the bundle", _in_path(file.path, known)
        yield f"the bundle's file {file.path}", secret_in_text(readable(file.content), known)


def _in_path(path: str, known: Secrets) -> str | None:
    if is_dotenv(PurePosixPath(path).name):
        return f"{path}, which is a file for secrets"
    return secret_in_text(path, known)


def _in_command(line: str, known: Secrets) -> str | None:
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()
    # A word may be a command itself, as after `sh -c`.
    return secret_in_text(line, known) or secret_in_settings([words, *(word.split() for word in words)], known)
