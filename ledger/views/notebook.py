"""How a notebook shows a `Result` and a `Verification`."""

from typing import Any

from ledger.kernel.text import listed
from ledger.results import Result
from ledger.views.labels import head_label
from ledger.views.templating import environment
from ledger.views.verdict import worded
from ledger.views.verify import LIMITS, Verification, describe_subject

_MAX_ROWS = 50
_TEMPLATES = environment("ledger.views")


def verification_html(verification: Verification) -> str:
    return _TEMPLATES.get_template("verification.html").render(
        verification=verification,
        verdict=worded(verification.verdict),
        head=head_label(verification.origin or "unknown origin", verification.size, verification.root or "unknown"),
        subject=describe_subject(verification),
        limits=LIMITS,
        max_rows=_MAX_ROWS,
    )


def result_html(result: Result) -> str:
    return _TEMPLATES.get_template("result.html").render(
        notes=result.notes,
        fields={**result.counts, **result.details, "cases": result.cases},
        is_records=_is_records,
        tabulate=_tabulate,
        as_text=_as_text,
        max_rows=_MAX_ROWS,
    )


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(each, dict) for each in value)


def _tabulate(records: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """Return the columns and the rows. A score's counts become columns of its row."""
    flattened = []
    for record in records:
        flat = dict(record)
        flat.update(flat.pop("counts", {}))
        flattened.append(flat)
    columns = list(dict.fromkeys(name for record in flattened for name in record))
    return columns, [[record.get(name) for name in columns] for record in flattened]


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return listed((str(each) for each in value), _MAX_ROWS)
    return str(value)
