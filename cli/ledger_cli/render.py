"""The library's answers as text."""

import json
from collections.abc import Callable, Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, TypeVar

from ledger.kernel.text import count, listed, some
from ledger.views.labels import averaging, metric_label, splits_label
from ledger_cli.output import cell, emit, line, notes, records, say, table

if TYPE_CHECKING:
    from ledger.kernel.errors import FindingDict
    from ledger.kernel.fields import KindName
    from ledger.verdict.attestation import Confirmation
    from ledger.verdict.gate import Gate, GateComparison
    from ledger.verdict.verifier import VerificationDict
    from ledger.views.audit import Audit, AuditedFile
    from ledger.views.status import Status

Found = TypeVar("Found", bound=Mapping[str, Any])
_MOST_FINDINGS = 50
# The fields of an event that its line shows, in this order.
_GIST = (
    "case run split mode status probability probabilities quantiles value opening outcome "
    "cause message reason rationale unseen lookup query origin key size abandoned format"
).split()


def show(found: Found, as_json: bool, as_text: Callable[[Found], None]) -> None:
    if as_json:
        emit(found)
    else:
        as_text(found)
    notes(found.get("notes", ()))


def metric_of(row: Mapping[str, Any]) -> str:
    label = metric_label(row["metric"], row["custom_metric"])
    return f"{label} (exploratory)" if row.get("exploratory") else label


def in_short(kind: "KindName", prediction: Any) -> Any:
    from ledger.scoring.kinds import KINDS

    return None if prediction is None else KINDS[kind].abbreviate(prediction)


def caveats(found: Sequence["FindingDict"]) -> None:
    if found:
        line()
        table(["caveat", "code", "message"], [[each["severity"], each["code"], each["message"]] for each in found])


def scores(found: Mapping[str, Any]) -> None:
    """What `score` or `replay` returns."""
    rows = [row | row["counts"] for row in found["scores"]]
    if not rows:
        say("There is no score to show. A run has one once it is closed.")
        caveats(found["caveats"])
        return
    line(f"Scores, {averaging(rows[0]['average_over'])}")
    for row in rows:
        row["metric"] = metric_of(row)
        row["split"] = splits_label(row["split"])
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
        for row in cases:
            row["prediction"] = in_short(row["kind"], row["prediction"])
        records(cases, ["run", "mode", "case", "status", "metric", "score", "outcome", "prediction"])
    caveats(found["caveats"])


def interval(ci: list[float] | None, decimals: int = 6) -> str | None:
    if ci is None:
        return None
    low, high = ci
    return f"[{low:.{decimals}f}, {high:.{decimals}f}]"


def formatted(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def share(value: float | None) -> str | None:
    """With decimals unless it is exact, so that one missing answer does not round away."""
    return formatted(value, ".0%" if value in (0, 1) else ".2%")


def _gate(gate: "Gate") -> None:
    line(f"\nThe gate on {gate['run']} {'passed' if gate['passed'] else 'failed'}.")
    if gate["scores"]:
        line(f"Its scores as a gate counts them, {averaging(gate['average_over'])}:")
        columns = ["split", "kind", "metric", "value", "plain_mean", "worst_possible", "coverage", "cases"]
        if gate["average_over"] is None:
            columns.remove("plain_mean")
        records(
            [{**score, "metric": metric_of(score), "worst_possible": score["worst"]} for score in gate["scores"]],
            columns,
        )
    if as_worst := sum(score["counted_as_worst"] for score in gate["scores"]):
        line(
            f"It counts {count(as_worst, 'case')} as unanswered and with the worst score, being unresolved or voided "
            "late. See --due-by, --allow unresolved and --allow late-voids."
        )
    for each in gate["comparisons"]:
        _gate_comparison(gate, each)
    if gate["agent"]:
        ran = cell(gate["agent"])
        if gate["agent_config"]:
            ran += f" with the config {json.dumps(gate['agent_config'])}"
        line(f"It pinned the agent that you gave, and ran {ran}.")
        if gate["imports_unpinned"]:
            line("That run began before format 3, so what it imports was not pinned.")
    if gate["pending"]:
        line(f"Skipped, as pending: {some(gate['pending'], 20)}.")


def _gate_comparison(gate: "Gate", found: "GateComparison") -> None:
    cases = count(found["cases"], f"{found['kind']} case")
    if found["cases"] < sum(score["cases"] for score in gate["scores"] if score["kind"] == found["kind"]):
        cases += " (only those that are due, the custodian's or answered by the old run, which are worse for it)"
    bounds = f"95% interval {interval(found['ci'])}" if found["ci"] else "no interval"
    line(
        f"{cell(gate['run'])} - {cell(found['against'])} = {found['difference']:+.6f} on {cases}: {bounds}, "
        f"against a margin of {found['margin']:g}. The old run's coverage is {share(found['against_coverage'])}."
    )
    if found["ci"] == [0, 0]:
        line("The two runs scored alike. Check that the old one ran the old code, with the old code's imports.")


def _attestation(found: "Confirmation") -> None:
    if found["sentence"] is None:
        line("\nThe attestation is not confirmed.")
        return
    heading = f"The attestation is confirmed, as of the first {count(found['size'], 'event')}"
    if found["stale"]:
        heading += ", but is stale. Later events have changed this result"
    line(f"\n{heading}:\n{found['sentence']}")
    if later := [f'"{each["run"]}" on "{each["split"]}"' for each in found["later_runs"]]:
        line(f"It does not count these runs, which started later: {listed(later, 20)}.")


def verification(found: "VerificationDict") -> None:
    from ledger.views.verify import LIMITS

    line(f"{'OK' if found['ok'] else 'FAILED'}: {found['origin'] or 'unknown origin'}, {count(found['size'], 'event')}")
    if found["root"]:
        line(f"Root: {found['root']}")
    if about := [f'{noun} "{name}"' for noun, name in found["about"].items() if name is not None]:
        line(f"The claims are about {' on '.join(about)} alone.")
    if "*" in (found["about"]["split"] or ""):
        line("That is taken as a name, and not as a pattern. For every round, drop --split.")
    claims = [[name, claim["status"], claim["reason"]] for name, claim in found["claims"].items()]
    table(["claim", "status", "reason"], claims)
    if gate := found["gate"]:
        _gate(gate)
    if confirmation := found["attestation"]:
        _attestation(confirmation)
    findings = []
    for each in found["findings"]:
        severity = "warning (ignored)" if each["code"] in found["ignored"] else each["severity"]
        findings.append([severity, each["code"], each["seq"], each["message"]])
    if findings:
        line()
        table(["severity", "code", "event", "message"], findings[:_MOST_FINDINGS])
    if len(findings) > _MOST_FINDINGS:
        line(f"And {len(findings) - _MOST_FINDINGS:,} more; --json lists them all.")
    caveats(found["caveats"])
    line(f"\n{fill(LIMITS, 80)}")


def reproduction(found: Mapping[str, Any]) -> None:
    counts = ", ".join(f"{found[name]:,} {name}" for name in ("matched", "differed", "diverged"))
    line(f"{'OK' if found['ok'] else 'FAILED'}: run {found['run']} on {', '.join(found['splits'])}: {counts}")
    if first := found["first"]:
        line(f'First, for "{first["case"]}": {cell(first["message"])}')


def audit(found: "Audit", *, by_case: bool) -> None:
    if found["files"]:
        _declared_files(found["files"])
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


def _declared_files(files: list["AuditedFile"]) -> None:
    from ledger.checks.cases import describe_rows, rows_by_option

    line("What became of the rows of each file of cases, by the declarer's word?")
    rows = []
    for file in files:
        left_out = describe_rows(rows_by_option(file)) or "none"
        rows.append([file["seq"], listed(file["splits"]), file["rows"], file["cases"], left_out])
    table(["event", "splits", "rows read", "new cases", "left out"], rows)
    line()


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
    table(
        ["field", "value"],
        [[name, value] for name, value in found.items() if (value or value == 0) and name != "evidence"],
    )
    for document in found["evidence"]:
        line(f"\n{document_heading(document)}\n{document['text']}")


def document_heading(document: Mapping[str, Any]) -> str:
    about = [f"[{document['id']}]", document["indexed_at"] or "no index time", document["title"], document["url"]]
    return "  ".join(part for part in about if part)


def gist(data: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={cell(data[name]):.120}" for name in _GIST if name in data)


def log_line(event: Mapping[str, Any]) -> None:
    """The event is as it was stored, and may lack any field that `log` did not need."""
    columns = [cell(event.get("time")), f"{cell(event['type']):20}", gist(event["data"])]
    print(f"{cell(event.get('seq')):>6}  {'  '.join(columns)}")
