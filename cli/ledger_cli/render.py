"""The library's answers as text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ledger.kernel.text import count
from ledger.views.labels import averaging, metric_label, splits_label
from ledger_cli.output import cell, emit, line, notes, records, say, table

if TYPE_CHECKING:
    from ledger.kernel.errors import FindingDict
    from ledger.kernel.fields import KindName
    from ledger.views.status import Status

Found = TypeVar("Found", bound=Mapping[str, Any])
_DOCUMENT_FIELDS = ("id", "text", "indexed_at", "title", "url")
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


def with_unclipped(column: str, rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the column of a score, and beside it that of the unclipped score if any row has one."""
    return [column, "unclipped"] if any(row["unclipped"] is not None for row in rows) else [column]


def scores(found: Mapping[str, Any]) -> None:
    """What `score` or `replay` returns."""
    rows = [row | row["counts"] for row in found["scores"]]
    if not rows:
        say("There is no score to show. A run has one once it is closed.")
        caveats(found["caveats"])
        return
    subset = ""
    if found.get("where"):
        from ledger.verdict.names import describe_subset

        subset = f" on the cases with {cell(describe_subset(found['where']))}"
    line(f"Scores{subset}, {averaging(rows[0]['average_over'])}")
    for row in rows:
        row["metric"] = metric_of(row)
        row["split"] = splits_label(row["split"])
    columns = ["run", "split", "mode"]
    if "by" in rows[0]:
        columns += ["kind", "tag"]
    elif len({row["kind"] for row in rows}) > 1:
        columns.append("kind")
    columns += ["metric", *with_unclipped("value", rows), "stderr", "worst_case"]
    columns += ["declared", "voided", "unresolved", "answered", "imputed"]
    records(rows, columns)
    if found.get("cases"):
        line()
        cases = [row | {"metric": metric_label(row["metric"], row["custom_metric"])} for row in found["cases"]]
        for row in cases:
            row["prediction"] = in_short(row["kind"], row["prediction"])
        records(
            cases, ["run", "mode", "case", "status", "metric", *with_unclipped("score", cases), "outcome", "prediction"]
        )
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


def reproduction(found: Mapping[str, Any]) -> None:
    counts = ", ".join(f"{found[name]:,} {name}" for name in ("matched", "differed", "diverged"))
    line(f"{'OK' if found['ok'] else 'FAILED'}: run {found['run']} on {', '.join(found['splits'])}: {counts}")
    if first := found["first"]:
        line(f'First, for "{first["case"]}": {cell(first["message"])}')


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
    if analysis := found["analysis"]:
        chosen = {key: value for key, value in analysis.items() if value and key != "seq"}
        line(f"Primary analysis: {cell(chosen)}")
    if files := found["study_files"]:
        line(f"Study file: {cell(files[-1]['name'])}, version {len(files)} (ledger blob {files[-1]['blob']:.12})")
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
    about += [f"{name}={cell(value)}" for name, value in document.items() if name not in _DOCUMENT_FIELDS]
    return "  ".join(part for part in about if part)


def gist(data: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={cell(data[name]):.120}" for name in _GIST if name in data)


def log_line(event: Mapping[str, Any]) -> None:
    """The event is as it was stored, and may lack any field that `log` did not need."""
    columns = [cell(event.get("time")), f"{cell(event['type']):20}", gist(event["data"])]
    print(f"{cell(event.get('seq')):>6}  {'  '.join(columns)}")
