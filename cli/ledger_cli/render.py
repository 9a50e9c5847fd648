"""The library's answers as text."""

from collections.abc import Callable
from textwrap import fill
from typing import Any

from ledger.errors import count
from ledger_cli.output import cell, emit, line, notes, records, say, table

Found = dict[str, Any]
_MOST_FINDINGS = 50


def show(found: Found, as_json: bool, as_text: Callable[[Found], None]) -> None:
    (emit if as_json else as_text)(found)
    notes(found.get("notes", ()))


def scores(found: Found) -> None:
    rows = [row | row["counts"] for row in found["scores"]]
    if not rows:
        return say("No run is closed yet, so there is no score.")
    for row in rows:
        row["metric"] += " (exploratory)" * bool(row.get("exploratory"))
    varying = [name for name in ("kind", "tag") if len({row.get(name) for row in rows}) > 1 or rows[0].get("by")]
    figures = ["metric", "value", "stderr", "worst_case", "declared", "voided", "unresolved", "answered", "imputed"]
    records(rows, ["run", "split", "mode", *varying, *figures])
    if found.get("cases"):
        line()
        records(found["cases"], ["run", "mode", "case", "status", "metric", "score", "outcome", "prediction"])


def _interval(ci: list[float] | None) -> str | None:
    return (ci and f"[{ci[0]:.6f}, {ci[1]:.6f}]") or None


def leaderboard(found: Found) -> None:
    rows = found["leaderboard"]
    metric = found["metric"] + " (exploratory)" * found["exploratory"]
    line(f"{found['split']}: {metric} on {count(rows[0]['counts']['scored'], 'case')}; lower is better")
    spent = any(row["input_tokens"] or row["output_tokens"] for row in rows)
    table(
        ["run", "mode", "score", "95% interval", "skill", "p (Holm)", "coverage", *["tokens"] * spent],
        (
            [
                *(row["run"] + " *" * row["primary"], row["mode"], row["value"], _interval(row["ci"])),
                None if row["skill"] is None else f"{row['skill']:+.1%}",
                None if row["p_holm"] is None else f"{row['p_holm']:.2g}",
                f"{row['coverage']:.0%}" if row["coverage"] in (0, 1) else f"{row['coverage']:.2%}",
                *[row["input_tokens"] + row["output_tokens"]] * spent,
            ]
            for row in rows
        ),
    )
    skill = f"Skill is against {found['baseline']}; " * bool(found["baseline"])
    line(f"{skill}p is against the leader." + " * marks the primary run." * any(row["primary"] for row in rows))


def comparison(found: Found) -> None:
    leaderboard(found)
    if "movers" not in found:
        return
    line(f"\n{found['a']} - {found['b']} = {found['difference']:+.6f} on {count(found['n'], 'case')}")
    if found["ci"]:
        figures = f"standard error {found['stderr']:.6f} over {found['clusters']:,} clusters"
        line(f"95% interval {_interval(found['ci'])}, p = {found['p_value']:.2g} ({figures})")
    else:
        line("There is no interval below two clusters.")
    if found["movers"]:
        line("\nThe cases that moved it most:")
        names = ("case", "share", "a", "b", "outcome", "question")
        table([found[n] if n in "ab" else n for n in names], ([row[n] for n in names] for row in found["movers"]))


def _findings(found: Found) -> None:
    rows = [row | {"event": row["seq"]} for row in found["findings"]]
    if rows:
        line()
        records(rows[:_MOST_FINDINGS], ["severity", "code", "event", "message"])
    if len(rows) > _MOST_FINDINGS:
        line(f"And {len(rows) - _MOST_FINDINGS:,} more; --json lists them all.")


def verification(found: Found) -> None:
    from ledger.workflow.verifier import LIMITS

    line(f"{'OK' if found['ok'] else 'FAILED'}: {found['origin'] or 'unknown origin'}, {count(found['size'], 'event')}")
    table(("claim", "status", "reason"), ((name, *claim.values()) for name, claim in found["claims"].items()))
    if gate := found["gate"]:
        line(f"\nThe gate on {gate['run']} {'passed' if gate['passed'] else 'failed'}.")
        if gate["scores"]:
            records(gate["scores"])
    _findings(found)
    line(f"\n{fill(LIMITS, 80)}")


def audit(found: Found, by_case: bool) -> None:
    if found["runs"]:
        rows = [row | row["counts"] for row in found["runs"]]
        line("Did predictions precede outcome access? The last two columns are event numbers.")
        names = (
            "run",
            "split",
            "mode",
            "state",
            "before_access",
            "after_access",
            "last_prediction_seq",
            "first_access_seq",
        )
        titles = (*names[:4], "before", "after", "last prediction", "first access")
        table(titles, ([row[name] for name in names] for row in rows))
        line("\nWhere did the declared cases end up?")
        records(
            [row for row in rows if row["mode"] != "training"], ["run", "split", "mode", *found["runs"][0]["counts"]]
        )
        line()
    if by_case and found["cases"]:
        columns = [
            "case_id",
            "run",
            "mode",
            "predicted_seq",
            "access_seq",
            "before_access",
            "ended_as",
            "counted_as",
            "state",
        ]
        records(found["cases"], columns)
        line()
    verification(found)


def status(found: Found) -> None:
    plan = found["plan"]
    line(f"{found['origin']}, {count(found['size'], 'event')}")
    parts = [plan["metric"], f"a missing answer counts as {plan['missing']}"]
    parts += [f"averaged over {plan['average_over']}"] * bool(plan["average_over"])
    parts += [f"custom cases by {plan['custom']['name']}"] if plan["custom"] else []
    parts += ["a separate custodian"] * (found["custodian"] != found["creator"])
    line(f"Plan: {'; '.join(parts)}")
    if source := found["forked_from"]:
        line(f"Forked from {source['origin']} at {count(source['size'], 'event')}")
    for rows in filter(None, (found["splits"], found["runs"])):
        line()
        records(rows)
    line(f"\nNext: {found['next']}")


_GIST = (
    *("case", "run", "split", "mode", "status", "probability", "probabilities", "value", "opening", "outcome"),
    *("cause", "message", "reason", "rationale", "unseen", "query", "origin", "key", "size", "abandoned"),
)


def event(entry: Found) -> tuple[Any, ...]:
    data = entry["data"]
    gist = " ".join(f"{name}={cell(data[name]):.120}" for name in _GIST if name in data)
    return entry.get("time"), f"{entry['type']!s:20}", gist


def case(found: Found) -> None:
    fields = [(name, value) for name, value in found.items() if name not in ("events", "predictions")]
    table(("field", "value"), [(name, value) for name, value in fields if value not in (None, (), [])])
    if found["predictions"]:
        line()
        records(found["predictions"])
    line()
    own = [entry | {"data": {k: v for k, v in entry["data"].items() if k != "case"}} for entry in found["events"]]
    table(("seq", "time", "type", "details"), ((entry["seq"], *event(entry)) for entry in own))
