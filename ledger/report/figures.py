"""The numbers behind the report's tables and charts. Positions are percentages of a chart's side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ledger.analysis import diagnostics
from ledger.analysis.compare import Contest, differing_evidence
from ledger.analysis.recompute import Entry, entries_on
from ledger.analysis.tables import TABLES
from ledger.core import scoring
from ledger.core.state import Run, Split
from ledger.workflow.replay import Replay

ENDS = ("answered", "imputed", "waiting", "unresolved", "voided")
_ROLES = ("held-out", "dev", "train")
_STEPS = 400  # the timeline's resolution
_CURVE_POINTS = 30  # each is the mean of its batches, since single ones are noisy


def of(replay: Replay) -> dict[str, Any]:
    boards = list(_boards(replay))
    trainers = [run for run in replay.state.runs.values() if run.curve]
    return {
        "boards": boards,
        "accounting": _accounting(replay),
        "ends": ENDS,
        "timeline": list(_timeline(replay)),
        "training": [_training(replay, run, boards) for run in trainers],
    }


def _boards(replay: Replay) -> Iterator[dict[str, Any]]:
    state = replay.state
    for role in _ROLES:
        splits = [split for split in state.splits.values() if split.role == role and split.stints]
        for chosen in [splits] * (len(splits) > 1) + [[split] for split in splits]:
            entries = entries_on(state, chosen)[0]
            for kind in entries[0].kinds() if entries else ():
                contest = Contest(replay, entries, kind, scoring.metric_for(state, kind), state.plan.average_over)
                yield {"role": role, "pooled": len(chosen) > 1} | _board(contest, entries)


def _board(contest: Contest, entries: Sequence[Entry]) -> dict[str, Any]:
    names = entries[0].names(contest.kind) | {"metric": contest.metric.name, "leaderboard": []}
    if contest.metric.function is None:
        return names | {"missing": "These cases have a custom metric. Make the report with --scorer to see scores."}
    board = contest.board()
    rows = board["leaderboard"]
    if rows[0]["value"] is None:
        return names | {"missing": "No outcome is revealed yet."}
    ends = [end for row in rows for end in row["ci"] or [row["value"]]]
    low, span = min(ends), (max(ends) - min(ends)) or 1
    for row in rows:
        row["at"] = [100 * (value - low) / span for value in (row["value"], *(row["ci"] or [row["value"]] * 2))]
        row["bins"] = row["ece"] = None
        if contest.kind != "custom":
            pairs = diagnostics.pairs(contest.marks[row["run"]], contest.metric, contest.tag)
            row["bins"], row["ece"] = diagnostics.bins(*pairs), diagnostics.figures(*pairs)["ece"]
    return board | {"differing": len(differing_evidence(entries))}


def _accounting(replay: Replay) -> list[dict[str, Any]]:
    tallies: dict[tuple[str, str], Counter[str]] = {}
    for row in TABLES["accounting"].rows(replay):
        tallies.setdefault((row["run"], row["split"]), Counter())[row["counted_as"]] += 1
    return [
        {
            "split": split,
            "states": Counter(case.progress for case in split.cases),
            "stints": [(s, tallies[s.run.name, split.name]) for s in split.stints.values() if s.mode != "training"],
        }
        for split in replay.state.splits.values()
    ]


def _lane(label: str, kind: str, seqs: list[int], size: int, mode: str = "") -> dict[str, Any]:
    """Runs of neighbouring steps are joined, so that a lane is small however many events it has."""
    spans: list[list[int]] = []
    for step in sorted({seq * _STEPS // size for seq in seqs}):
        if spans and step - spans[-1][1] <= 1 + _STEPS // size:
            spans[-1][1] = step
        else:
            spans.append([step, step])
    bars = [(100 * first / _STEPS, 100 * (last - first + 1) / _STEPS) for first, last in spans]
    return {"label": label, "kind": kind, "mode": mode, "bars": bars, "first": min(seqs), "last": max(seqs)}


def _timeline(replay: Replay) -> Iterator[tuple[Split, float | None, list[dict[str, Any]]]]:
    size = replay.head.size
    for split in replay.state.splits.values():
        lanes = [("sealed", "seal", [case.sealed for case in split.cases if case.sealed], "")]
        for name, stint in split.stints.items():
            seqs = [seq for seq, _ in stint.answers.values()] + [seq for seq, _, _ in stint.run.curve]
            lanes.append((name, stint.mode, seqs, stint.mode))
        lanes.append(("revealed", "reveal", [case.revealed for case in split.cases if case.outcomes], ""))
        lanes.append(("corrected", "reveal", [o.seq for case in split.cases for o in case.outcomes[1:]], ""))
        lanes.append(("voided", "void", [case.voided for case in split.cases if case.voided], ""))
        drawn = [_lane(label, kind, seqs, size, mode) for label, kind, seqs, mode in lanes if seqs]
        reveal = 100 * (split.first_reveal * _STEPS // size) / _STEPS if split.first_reveal else None
        yield split, reveal, sorted(drawn, key=lambda lane: lane["first"])


def _training(replay: Replay, run: Run, boards: list[dict[str, Any]]) -> dict[str, Any]:
    """The curve is minus the reward, which by default is the score, so both share an axis."""
    width = -(-len(run.curve) // _CURVE_POINTS)
    chunks = [run.curve[at : at + width] for at in range(0, len(run.curve), width)]
    curve = [-sum(n * mean for _, n, mean in chunk) / sum(n for _, n, _ in chunk) for chunk in chunks]
    tested = [
        row | {"role": board["role"]}
        for board in boards
        for row in board["leaderboard"]
        if replay.state.runs[row["run"]].agent.trained_by == run.name and not board["pooled"]
    ]
    levels = [] if run.agent.reward else tested
    values = curve + [row["value"] for row in levels]
    low, high = min(values), max(values)

    def height(value: float) -> float:
        return 95 - 90 * (value - low) / ((high - low) or 1)

    line = curve * 2 if len(curve) == 1 else curve
    return {
        "run": run,
        "points": " ".join(f"{100 * at / (len(line) - 1):.2f},{height(v):.2f}" for at, v in enumerate(line)),
        "levels": [(row["role"], height(row["value"])) for row in levels],
        "tested": tested,
        "low": low,
        "high": high,
        "last": curve[-1],
        "predictions": sum(n for _, n, _ in run.curve),
    }
