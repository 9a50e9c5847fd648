"""The library's answers as text."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from textwrap import fill
from typing import TYPE_CHECKING, Any, TypeVar

from ledger.text import averaging, count, dollars, metric_label, some
from ledger_cli.output import cell, emit, line, notes, records, say, table

if TYPE_CHECKING:
    from ledger.analysis.audit import Audit
    from ledger.analysis.compare import Comparison
    from ledger.analysis.leaderboard import Board, Standing
    from ledger.errors import FindingDict
    from ledger.study.status import Status
    from ledger.study.views import ShownCase
    from ledger.verify.gate import Gate
    from ledger.verify.verifier import VerificationDict

Found = TypeVar("Found", bound=Mapping[str, Any])
_MOST_FINDINGS = 50
# The fields of an event that its line shows, in this order.
_GIST = (
    "case run split mode status probability probabilities value opening outcome "
    "cause message reason rationale unseen query origin key size abandoned format"
).split()


def show(found: Found, as_json: bool, as_text: Callable[[Found], None]) -> None:
    if as_json:
        emit(found)
    else:
        as_text(found)
    notes(found.get("notes", ()))


def _metric(row: Mapping[str, Any]) -> str:
    label = metric_label(row["metric"], row["custom_metric"])
    return f"{label} (exploratory)" if row.get("exploratory") else label


def _caveats(caveats: Sequence["FindingDict"]) -> None:
    if caveats:
        line()
        table(["caveat", "code", "message"], [[each["severity"], each["code"], each["message"]] for each in caveats])


def scores(found: Mapping[str, Any]) -> None:
    """What `score` or `replay` returns."""
    rows = [row | row["counts"] for row in found["scores"]]
    if not rows:
        say("There is no score to show. A run has one once it is closed.")
        _caveats(found["caveats"])
        return
    line(f"Scores, {averaging(rows[0]['average_over'])}")
    for row in rows:
        row["metric"] = _metric(row)
    columns = ["run", "split", "mode"]
    if "by" in rows[0]:
        columns += ["kind", "tag"]
    elif len({row["kind"] for row in rows}) > 1:
        columns.append("kind")
    columns += ["metric", "value", "stderr", "worst_case", "declared", "voided", "unresolved", "answered", "imputed"]
    records(rows, columns)
    if found.get("cases"):
        line()
        cases = [row | {"metric": metric_label(row["metric"], row["custom_metric"])} for row in found["cases"]]
        records(cases, ["run", "mode", "case", "status", "metric", "score", "outcome", "prediction"])
    _caveats(found["caveats"])


def _interval(ci: list[float] | None) -> str | None:
    if ci is None:
        return None
    low, high = ci
    return f"[{low:.6f}, {high:.6f}]"


def _formatted(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _standing(row: "Standing") -> dict[str, Any]:
    # With decimals unless it is exact, so that one missing answer does not round away.
    coverage = _formatted(row["coverage"], ".0%" if row["coverage"] in (0, 1) else ".2%")
    return {
        "run": row["run"],
        "mode": f"{row['mode']} *" if row["primary"] else row["mode"],  # not by the name, which could end in a star
        "score": row["value"],
        "95% interval": _interval(row["ci"]),
        "skill": _formatted(row["skill"], "+.1%"),
        "p (Holm)": _formatted(row["p_holm"], ".2g"),
        "worst case": row["worst_case"],
        "coverage": f"{coverage} !" if row["low_coverage"] else coverage,
        "tokens": row["input_tokens"] + row["output_tokens"],
        "cost": None if row["cost"] is None else dollars(row["cost"]),
    }


def _leaderboard(found: "Board") -> None:
    from ledger.analysis.leaderboard import GOOD_COVERAGE, TIER_HEADINGS

    standings = found["leaderboard"]
    line(f"{found['split']}: {_metric(found)}, {averaging(found['average_over'])}; lower is better")
    counts = standings[0]["counts"]
    line(
        f"{count(counts['declared'], 'case')} declared: {counts['scored']:,} scored, "
        f"{counts['voided']:,} voided, {counts['unresolved']:,} unresolved"
    )
    columns = list(_standing(standings[0]))
    if not any(standing["input_tokens"] or standing["output_tokens"] for standing in standings):
        columns.remove("tokens")
    if all(standing["cost"] is None for standing in standings):
        columns.remove("cost")
    for tier, of_tier in groupby(standings, key=lambda standing: standing["tier"]):
        if tier in TIER_HEADINGS:
            line(f"\n{TIER_HEADINGS[tier]}:")
        records([_standing(standing) for standing in of_tier], columns)
    legend = "p is against the leader."
    if found["baseline"]:
        legend = f"Skill is against {found['baseline']}; {legend}"
    if any(standing["primary"] for standing in standings):
        legend += " * marks the primary run."
    if any(standing["low_coverage"] for standing in standings):
        legend += f" ! marks coverage below {GOOD_COVERAGE:.0%}."
    line(legend)


def comparison(found: "Comparison") -> None:
    _leaderboard(found)
    if "movers" in found:
        _difference(found)
    _caveats(found["caveats"])


def _difference(found: "Comparison") -> None:
    line(f"\n{found['a']} - {found['b']} = {found['difference']:+.6f} on {count(found['n'], 'case')}")
    if len({standing["tier"] for standing in found["leaderboard"]}) > 1:
        line("The two are not ranked together, so this is no fair test.")
    if found["ci"]:
        figures = f"standard error {found['stderr']:.6f} over {found['clusters']:,} clusters"
        line(f"95% interval {_interval(found['ci'])}, p = {found['p_value']:.2g} ({figures})")
    else:
        line("There is no interval below two clusters.")
    if found["movers"]:
        line("\nThe cases that moved it most:")
        rows = [
            [row["case"], row["share"], row["a"], row["b"], row["outcome"], row["question"]] for row in found["movers"]
        ]
        table(["case", "share", found["a"], found["b"], "outcome", "question"], rows)


def _gate(gate: "Gate") -> None:
    line(f"\nThe gate on {gate['run']} {'passed' if gate['passed'] else 'failed'}.")
    if gate["scores"]:
        line(f"Its scores as a gate counts them, {averaging(gate['average_over'])}:")
        columns = ["split", "kind", "metric", "value", "plain_mean", "maximum", "coverage", "cases"]
        if gate["average_over"] is None:
            columns.remove("plain_mean")
        records([{**score, "metric": _metric(score), "maximum": score["worst"]} for score in gate["scores"]], columns)
    if gate["pending"]:
        line(f"Skipped, as pending: {some(gate['pending'], 20)}.")


def verification(found: "VerificationDict") -> None:
    from ledger.verify.verifier import LIMITS

    line(f"{'OK' if found['ok'] else 'FAILED'}: {found['origin'] or 'unknown origin'}, {count(found['size'], 'event')}")
    if about := [f'{noun} "{name}"' for noun, name in found["about"].items() if name is not None]:
        line(f"The claims are about {' on '.join(about)} alone.")
    claims = [[name, claim["status"], claim["reason"]] for name, claim in found["claims"].items()]
    table(["claim", "status", "reason"], claims)
    if gate := found["gate"]:
        _gate(gate)
    findings = []
    for each in found["findings"]:
        severity = "warning (ignored)" if each["code"] in found["ignored"] else each["severity"]
        findings.append([severity, each["code"], each["seq"], each["message"]])
    if findings:
        line()
        table(["severity", "code", "event", "message"], findings[:_MOST_FINDINGS])
    if len(findings) > _MOST_FINDINGS:
        line(f"And {len(findings) - _MOST_FINDINGS:,} more; --json lists them all.")
    _caveats(found["caveats"])
    line(f"\n{fill(LIMITS, 80)}")


def reproduction(found: Mapping[str, Any]) -> None:
    counts = ", ".join(f"{number:,} {name}" for name, number in found["counts"].items())
    line(f"{'OK' if found['ok'] else 'FAILED'}: run {found['run']} on {', '.join(found['splits'])}: {counts}")
    if first := found["first"]:
        line(f'First, for "{first["case"]}": {cell(first["message"])}')


def audit(found: "Audit", *, by_case: bool) -> None:
    if runs := found["runs"]:
        line("Did predictions precede outcome access? The last two columns are event numbers.")
        order = [
            {
                "run": run["run"],
                "split": run["split"],
                "mode": run["mode"],
                "state": run["state"],
                "before": run["before_access"],
                "after": run["after_access"],
                "last prediction": run["last_prediction_seq"],
                "first access": run["first_access_seq"],
            }
            for run in runs
        ]
        records(order)
        line("\nWhere did the declared cases end up?")
        evaluations = [{**run, **run["counts"]} for run in runs if run["mode"] != "training"]
        records(evaluations, ["run", "split", "mode", *runs[0]["counts"]])
        line()
    if by_case and found["cases"]:
        columns = "case_id run mode predicted_seq access_seq before_access ended_as counted_as state".split()
        records(found["cases"], columns)
        line()
    verification(found)


def status(found: "Status") -> None:
    plan = found["plan"]
    line(f"{found['origin']}, {count(found['size'], 'event')}")
    parts = [plan["metric"], f"a missing answer counts as {plan['missing']}"]
    if plan["average_over"]:
        parts.append(f"averaged over {plan['average_over']}")
    if plan["custom"]:
        parts.append(f"custom cases by {plan['custom']['name']}")
    if found["custodian"] != found["creator"]:
        parts.append("a separate custodian")
    line(f"Plan: {'; '.join(parts)}")
    if source := found["forked_from"]:
        line(f"Forked from {source['origin']} at {count(source['size'], 'event')}")
    for rows in (found["splits"], found["runs"]):
        if rows:
            line()
            records(rows)
    line(f"\nNext: {found['next']}")


def brief(found: Mapping[str, Any]) -> None:
    table(["field", "value"], [[name, value] for name, value in found.items() if value and name != "evidence"])
    for document in found["evidence"]:
        about = [f"[{document['id']}]", document["indexed_at"] or "no index time", document["title"], document["url"]]
        line(f"\n{'  '.join(part for part in about if part)}\n{document['text']}")


def _gist(data: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={cell(data[name]):.120}" for name in _GIST if name in data)


def log_line(event: Mapping[str, Any]) -> None:
    """The event is as it was stored, and may lack any field that `log` did not need."""
    columns = [cell(event.get("time")), f"{cell(event['type']):20}", _gist(event["data"])]
    print(f"{cell(event.get('seq')):>6}  {'  '.join(columns)}")


def case(found: "ShownCase") -> None:
    fields = [(name, value) for name, value in found.items() if name not in ("events", "predictions")]
    table(["field", "value"], [(name, value) for name, value in fields if value not in (None, (), [])])
    if found["predictions"]:
        line()
        records(found["predictions"])
    line()
    rows = []
    for event in found["events"]:
        data = {name: value for name, value in event["data"].items() if name != "case"}
        rows.append([event["seq"], event["time"], event["type"], _gist(data)])
    table(["seq", "time", "type", "details"], rows)
