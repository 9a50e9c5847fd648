"""Saying how two runs differ in what they pin: their files, prompts and settings."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ledger.kernel.bundles import Bundle, decode_bundle
from ledger.kernel.fields import AgentPins, differing_files
from ledger.kernel.state import NO_EVIDENCE, Run, State

_LONGEST_VALUE = 60  # characters
# The options behind pinned settings, where the names differ.
_OPTIONS = {
    "search.source": "source",
    "search.k": "k",
    "search.recency": "recency",
    "search.most": "max-searches",
    "gateway.max_calls": "max-calls",
    "gateway.allowed_fields": "allow-field",
    "gateway.allowed_models": "allow-model",
}


class Pinned(NamedTuple):
    agent: AgentPins
    evidence: str | None
    stored: bytes | None  # its bundle or its prompt

    @classmethod
    def of(cls, state: State, run: Run) -> "Pinned":
        """An entry's files are left out. They are a stranger's, and a published copy may withhold them."""
        stored = None if run.stored is None or run.agent.is_entry else state.blob(run.stored)
        return cls(run.agent, run.evidence, stored)

    @property
    def bundle(self) -> Bundle | None:
        if self.agent.bundle is None or self.stored is None or self.agent.is_entry:
            return None
        try:
            return decode_bundle(self.stored)
        except ValueError:  # no rule checks a bundle's form
            return None


def differences(one: Pinned, other: Pinned, prompt_file: str | None = None) -> list[str]:
    """Return a phrase for each difference, as in "the file agent.py" and "config.temperature (0 and 0.7)"."""
    found = []
    files, other_files = _files(one), _files(other)
    if one.agent.kind == other.agent.kind == "openai" and one.agent.sha256 != other.agent.sha256:
        found.append("the prompt" if prompt_file is None else f"the prompt {prompt_file}")
    if files and other_files:
        found += [f"the file {name}" for name in differing_files(files, other_files)]
    settings, other_settings = dict(_settings(one)), dict(_settings(other))
    for name in settings | other_settings:
        if settings.get(name) != other_settings.get(name):
            found.append(f"{name} ({_shown(settings.get(name))} and {_shown(other_settings.get(name))})")
    if not found and one.agent != other.agent:
        found.append("its bundle" if one.agent.bundle else "its settings")
    return found


def _files(pinned: Pinned) -> dict[str, object]:
    """Return something that stands for each file's content, by its name. A prompt has no name, and is not here."""
    agent = pinned.agent
    if agent.bundle is not None:
        bundle = pinned.bundle
        return {file.path: file for file in bundle.files} if bundle else {}
    if agent.kind == "python":
        return {agent.name.partition(":")[0]: agent.sha256, **(agent.files or {})}
    if agent.kind == "command":
        return {f"that `{agent.name}` runs": agent.sha256, **(agent.files or {})}
    return {}


def _settings(pinned: Pinned) -> Iterator[tuple[str, Any]]:
    agent = pinned.agent
    prefix = {"openai": "openai:", "command": "cmd:"}.get(agent.kind, "")
    yield "agent", prefix + agent.name
    yield "evidence", pinned.evidence or NO_EVIDENCE
    yield "sandbox", agent.bundle is not None or agent.is_entry
    yield "gateway", "gateway" in (agent.settings or {})
    if (bundle := pinned.bundle) and bundle.packages is not None:
        yield from ((f"the package {each.name}", each.version) for each in bundle.packages.pins)
    yield "memory", agent.memory
    for name, source in agent.sources.items():
        if name is not None:
            yield from _flattened(source, f"source.{name}.")
    yield "mount", [mount.path for mount in agent.mounts]
    yield "knowledge_cutoff", agent.knowledge_cutoff
    yield "trained_by", agent.trained_by
    yield from _flattened(agent.config or {}, "config.")
    for name, value in _flattened(agent.settings or {}, ""):
        if name != "search.sources":
            yield _OPTIONS.get(name, name), value


def _flattened(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _shown(value: Any) -> str:
    text = "none" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
