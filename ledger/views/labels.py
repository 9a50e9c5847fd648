"""Short labels and figures, worded alike on the terminal, in sentences and in the report."""

import json
from math import floor, log10
from typing import TYPE_CHECKING

from ledger.kernel.text import count, listed

if TYPE_CHECKING:
    from ledger.verdict.contest import Rank
    from ledger.verdict.names import NamedAgent

_LONGEST_CONFIG = 80  # characters


def quoted(name: str) -> str:
    """Quote a name and escape its own quotes, so that it cannot pass for a part of a sentence."""
    return json.dumps(name, ensure_ascii=False)


def figure(value: float) -> str:
    return f"{value:#.4g}".removesuffix(".")


def unclipped_label(value: float | None) -> str:
    """Return what follows a score that has clipped an outcome to its range. For any other, that is nothing."""
    return "" if value is None else f"; unclipped {figure(value)}"


def interval_label(ci: list[float] | None) -> str:
    if ci is None:
        return "too few clusters for an interval"
    low, high = ci
    return f"95% interval {figure(low)} to {figure(high)}"


def standing(ci: list[float] | None) -> str:
    """Say how one run stands to another, by the interval of their difference."""
    if ci is not None:
        low, high = ci
        if high < 0:
            return "better than"
        if low > 0:
            return "worse than"
    return "not shown to differ from"


def rank_label(rank: "Rank") -> str:
    label = f"ranks {rank['rank']:,} of {count(rank['entries'], 'entry', 'entries')}"
    return f"{label}, tied with {rank['tied']:,} more" if rank["tied"] else label


def metric_name(name: str, is_custom: bool) -> str:
    """Return a metric's name as a sentence has it."""
    return f"custom {quoted(name)}" if is_custom else name.replace("brier", "Brier")


def run_with_agent(run: str, agent: "NamedAgent") -> str:
    return f"{quoted(run)} ({agent_label(agent)})"


def as_argument(file_name: str) -> str:
    """Write a file's name so that a command does not take it for an option."""
    return f"./{file_name}" if file_name.startswith("-") else file_name


def agent_label(agent: "NamedAgent") -> str:
    """Say what is behind a run's name. The kind comes first, since a file can be named like a model."""
    if agent["kind"] == "imported":
        label = "imported predictions"
    elif agent["kind"] == "openai":
        label = f"model {quoted(agent['name'])}"
    else:
        label = f"agent {quoted(agent['name'])}"
    if agent["config"]:
        config = json.dumps(agent["config"], ensure_ascii=False)
        label += f", config {config[:_LONGEST_CONFIG]}{'…' if len(config) > _LONGEST_CONFIG else ''}"
    if agent["hosts"]:
        hosts = listed(quoted(host) for host in agent["hosts"])
        label += f", served by {hosts}" if len(agent["hosts"]) == 1 else f", with models served by some of {hosts}"
    return label


def head_label(origin: str, size: int, root: str) -> str:
    """Return the words with which a ledger is cited, as of one root."""
    return f"{origin}, {count(size, 'event')}, root {root}"


def dollars(cost: float) -> str:
    """Format a cost with at least two significant digits, so that a small one does not read as zero."""
    if cost == 0 or cost >= 0.1:
        return f"${cost:,.2f}"
    return f"${cost:.{1 - floor(log10(cost))}f}"


def averaging(tag: str | None) -> str:
    """Return the words for the averaging in a heading."""
    return "averaged over cases" if tag is None else f'averaged over "{tag}"'


def metric_label(name: str, is_custom: bool) -> str:
    """Mark a custom metric as such, since it can have any name, even a built-in metric's."""
    return f"{name} (custom)" if is_custom else name


def splits_label(joined: str) -> str:
    """Shorten the names of many pooled splits, which are joined by "+", to the first and the last."""
    names = joined.split("+")
    return joined if len(names) <= 4 else f"{names[0]}+…+{names[-1]}"
