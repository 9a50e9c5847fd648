"""What `verify` and `audit` found, as text. The verdict comes first, and fits one screen."""

from typing import TYPE_CHECKING

from ledger.kernel.text import count, listed, some
from ledger.views.labels import agent_label, averaging, head_label, quoted
from ledger_cli.output import cell, labelled, line, paragraph, records, table
from ledger_cli.render import caveats, interval, metric_of, share, with_unclipped

if TYPE_CHECKING:
    from ledger.verdict.attestation import Confirmation
    from ledger.verdict.gate import Gate
    from ledger.verdict.not_worse import GateComparison
    from ledger.verdict.verifier import VerificationDict
    from ledger.views.audit import Audit, AuditedFile

_MOST_ON_A_SCREEN = 5  # of the problems, the warnings, and the rows of a gate
_MOST_FINDINGS = 50


def verification(found: "VerificationDict", *, details: bool) -> None:
    from ledger.views.verdict import worded

    words = worded(found["verdict"])
    line(words.title)
    for sentence in words.headline:
        paragraph(sentence)
    if words.problems:
        line()
        _first_few(words.problems)
    if words.answers:
        line()
        labelled(words.answers)
    if warnings := found["verdict"]["warnings"]:
        line()
        ignored = dict.fromkeys(found["ignored"], " (ignored)")
        _first_few([f"Warning{ignored.get(each['code'], '')}, {each['code']}: {each['message']}" for each in warnings])
    if gate := found["gate"]:
        _gate(gate, is_ok=found["ok"], details=details)
    line()
    _record(found)
    refereed = found["claims"]["refereed"]
    if found["verdict"]["ranks"] and refereed["status"] == "unproved":
        paragraph(f"It is not shown to be refereed: {refereed['reason']}.")
    if closing := [sentence for sentence in (words.level, words.advice) if sentence is not None]:
        line()
        paragraph(" ".join(closing))
    if details:
        _details(found)


def _first_few(sentences: list[str]) -> None:
    for sentence in sentences[:_MOST_ON_A_SCREEN]:
        paragraph(sentence)
    if len(sentences) > _MOST_ON_A_SCREEN:
        line("There are more, which --details lists.")


def _record(found: "VerificationDict") -> None:
    """Say which ledger was checked, and against what."""
    if confirmation := found["attestation"]:
        paragraph(_attestation(confirmation, is_ok=found["ok"]))
    if found["withheld"]:
        texts = count(found["withheld"], "text")
        paragraph(f"This published copy withholds {texts} of evidence or of agents, which no score depends on.")
    line(f"Ledger {head_label(found['origin'] or 'of unknown origin', found['size'], found['root'] or 'unknown')}")
    if "*" in (found["about"]["split"] or ""):
        line("--split is taken as a name, and not as a pattern. For every round, drop it.")


def _attestation(found: "Confirmation", *, is_ok: bool) -> str:
    if not found["confirmed"]:
        return "The attestation is not confirmed."
    if found["stale"]:
        return f"The attestation matches the first {count(found['size'], 'event')}, but is stale."
    sentence = f"The attestation is confirmed, as of the first {count(found['size'], 'event')}."
    if found["version"] == 1:
        sentence += " An earlier release wrote it, so it states a narrower interval than the one above."
    return sentence if is_ok else f"{sentence} That shows only that its figures were computed from those."


def _details(found: "VerificationDict") -> None:
    from ledger.views.verify import LIMITS

    line()
    if about := [f'{noun} "{name}"' for noun, name in found["about"].items() if name is not None]:
        line(f"The claims are about {' on '.join(about)} alone.")
    claims = [[name, claim["status"], claim["reason"]] for name, claim in found["claims"].items()]
    table(["claim", "status", "reason"], claims)
    if (confirmation := found["attestation"]) and confirmation["sentence"] is not None:
        line(f"\nThe attestation says:\n{confirmation['sentence']}")
        if later := [f'"{each["run"]}" on "{each["split"]}"' for each in confirmation["later_runs"]]:
            line(f"It does not count these runs, which started later: {listed(later, 20)}.")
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
    line()
    paragraph(LIMITS)


# The gate


def _gate(gate: "Gate", *, is_ok: bool, details: bool) -> None:
    if gate["passed"] and not is_ok:
        line(f"\nThe failure is not in the score of {cell(gate['run'])}.")
    elif gate["passed"] and not gate["has_demands"]:
        line(f"\nYou set {cell(gate['run'])} no limit, so this does not say that its score is good enough.")
    else:
        line(f"\nThe gate on {cell(gate['run'])} {'passed' if gate['passed'] else 'failed'}.")
    if gate["scores"]:
        _gate_scores(gate, details=details)
    if as_worst := sum(score["counted_as_worst"] for score in gate["scores"]):
        paragraph(
            f"It counts {count(as_worst, 'case')} as unanswered and with the worst score, being unresolved or voided "
            "late. See --due-by, --allow unresolved and --allow late-voids."
        )
    for each in gate["comparisons"]:
        _gate_comparison(gate, each)
    for run, agent in gate["agents"].items():
        sentence = f"{quoted(run)} is: {agent_label(agent)}"
        is_old = run != gate["run"]
        is_pinned = gate["against_pinned"] if is_old else gate["agent"] is not None
        if is_pinned:
            sentence += ". It pinned the agent that you gave"
        elif is_old and agent["sha256"] is not None:
            sentence += f", SHA-256 {agent['sha256']:.12}…"
            if gate["passed"]:  # else the option may have been given, and be why it failed
                sentence += ". To check that it is the release that you mean, pass --against-file"
        paragraph(f"{sentence}.")
    if gate["imports_unpinned"]:
        line("The gated run began before format 3, so what it imports was not pinned.")
    if gate["pending"]:
        line(f"Skipped, as pending: {some(gate['pending'], 20)}.")


def _gate_scores(gate: "Gate", *, details: bool) -> None:
    scores = gate["scores"]
    heading = "Its scores"
    if len(scores) > _MOST_ON_A_SCREEN and not details:
        heading = f"The worst of its {len(scores):,} scores"
        scores = sorted(scores, key=lambda score: -(score["value"] or 0))[:_MOST_ON_A_SCREEN]
    line(f"{heading} as a gate counts them, {averaging(gate['average_over'])}:")
    columns = [
        "split",
        "kind",
        "metric",
        *with_unclipped("value", scores),
        "plain_mean",
        "worst_possible",
        "coverage",
        "cases",
    ]
    if all(score["plain_mean"] == score["value"] for score in scores) and gate["average_over"] is None:
        columns.remove("plain_mean")
    records([{**score, "metric": metric_of(score), "worst_possible": score["worst"]} for score in scores], columns)


def _gate_comparison(gate: "Gate", found: "GateComparison") -> None:
    new, old = cell(gate["run"]), cell(found["against"])
    cases = count(found["cases"], f"{found['kind']} case")
    if found["same_answers"] and found["answer"] == "not worse":
        paragraph(f"Not worse: {new} and {old} gave the very same answers on {cases}. That is all that this shows.")
        return
    if found["cases"] < sum(score["cases"] for score in gate["scores"] if score["kind"] == found["kind"]):
        cases += " (only those that are due, the custodian's or answered by the old run, or one for each question)"
    bounds = f"the gate's 95% interval is {interval(found['ci'])}" if found["ci"] else "there is no interval"
    answer = found["answer"].capitalize()
    if found["answer"] == "not enough cases":
        answer = "Not enough cases to tell"
    elif found["answer"] == "not worse" and (found["difference"] or 0) > 0:
        answer = "Behind, but within your margin"
    paragraph(
        f"{answer}: {new} - {old} = {found['difference']:+.6f} on {cases}, and {bounds}, "
        f"against a margin of {found['margin']:g}. The old run's coverage is {share(found['against_coverage'])}."
    )


# The audit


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
    verification(found, details=True)


def _declared_files(files: list["AuditedFile"]) -> None:
    from ledger.checks.cases import describe_rows, rows_by_option

    line("What became of the rows of each file of cases, by the declarer's word?")
    rows = []
    for file in files:
        left_out = describe_rows(rows_by_option(file)) or "none"
        rows.append([file["seq"], listed(file["splits"]), file["rows"], file["cases"], left_out])
    table(["event", "splits", "rows read", "new cases", "left out"], rows)
    line()
