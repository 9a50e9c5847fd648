"""A leaderboard for a paper or a CI summary. Its caveats and its ledger's root are always a part of it."""

import re
import sys
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from ledger.views.labels import head_label
from ledger_cli.boards import WordedTable, unfairness, worded
from ledger_cli.output import cell

if TYPE_CHECKING:
    from ledger.views.compare import Comparison
    from ledger.views.factors import Factor

_OF_WORDS = ("run", "mode", "level", "minus")  # the columns that are set to the left
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.")  # the last three make links and emoji
_LATEX_DECIMALS = 4  # with more, the table is wider than a page
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`'"}  # which would join the command or the sign before them
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def _remarks(found: "Comparison") -> list[str]:
    caveats = [
        f"{each['code']} ({each['severity']}): {each['message']}" for each in found["warnings"] + found["caveats"]
    ]
    return caveats + found["notes"]


def _source(found: "Comparison") -> str:
    return f"Ledger {head_label(found['origin'], found['size'], found['root'])}."


def _in_markdown(value: Any) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", cell(value))


def _markdown_row(values: Iterable[Any]) -> str:
    return f"| {' | '.join(map(_in_markdown, values))} |"


def markdown(found: "Comparison") -> None:
    """No line begins with a user's text, which could make it a list or a block of code."""
    board = worded(found)
    blocks = [f"**{_in_markdown(f'{board.caption} {board.title}')}.** {board.counts}."]
    for heading, columns, rows in board.tables:
        if heading:
            blocks.append(f"{_in_markdown(heading)}:")
        lines = [_markdown_row(columns)]
        lines.append(_markdown_row("---" if column in _OF_WORDS else "---:" for column in columns))
        lines += [_markdown_row(row[column] for column in columns) for row in rows]
        blocks.append("\n".join(lines))
    blocks += map(_in_markdown, board.legend)
    if board.difference:
        blocks.append(_in_markdown(_paired(board.difference)))
    if remarks := _remarks(found):
        blocks.append("\n".join(f"- {_in_markdown(remark)}" for remark in remarks))
    blocks.append(_in_markdown(_source(found)))
    print("\n\n".join(blocks))


def _paired(lines: list[str]) -> str:
    return "Paired difference: " + " ".join(f"{line.removesuffix('.')}." for line in lines)


def _in_latex(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.{_LATEX_DECIMALS}f}"
    return re.sub("-(?=-)", "-{}", cell(value).translate(_LATEX_SIGNS))  # or two hyphens would make a dash


def _latex_row(values: Iterable[Any]) -> str:
    return " & ".join(map(_in_latex, values)) + r" \\"


def _tabular(columns: list[str], tables: Iterable[WordedTable]) -> list[str]:
    alignment = "".join("l" if column in _OF_WORDS else "r" for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", _latex_row(columns)]
    for table in tables:
        lines.append(r"\hline")
        if table.heading:
            lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{_in_latex(table.heading)}}}}} \\")
        lines += [_latex_row(row[column] for column in columns) for row in table.rows]
    return [*lines, r"\hline", r"\end{tabular}"]


def latex(found: "Comparison") -> None:
    """It needs no package. The starred table spans a page of two columns, and is an ordinary one on a page of one.

    Names outside the Latin alphabet need a font that has them.
    """
    board = worded(found, _LATEX_DECIMALS)
    lines = [
        r"\begin{table*}",
        rf"\caption{{{_in_latex(f'{board.caption} {board.title}')}. {board.counts}.}}",
        r"\label{tab:leaderboard}" if found["factor"] is None else r"\label{tab:effect}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
    ]
    for columns, tables in groupby(board.tables, key=lambda table: table.columns):
        lines += [*_tabular(columns, tables), r"\par\smallskip"]
    lines[-1] += r"\raggedright"
    below = list(board.legend)
    if board.difference:
        below.append(_paired(board.difference))
    below += [*_remarks(found), _source(found)]
    lines += [rf"{_in_latex(text)}\par" for text in below]
    lines.append(r"\end{table*}")
    print("\n".join(lines))


def csv(found: "Comparison") -> None:
    """A row for each run or pair of levels, unrounded. Each has the caveats, so that none is cited without them."""
    from ledger.verdict.names import describe_subset
    from ledger.views.export import Exported, write

    factor = found["factor"]
    rows = _run_rows(found) if factor is None else _effect_rows(found, factor)
    remarks = _remarks(found) if factor is None else unfairness(factor) + _remarks(found)
    for row in rows:
        row["caveats"] = "; ".join(remarks)
        row |= {"origin": found["origin"], "size": found["size"], "root": found["root"]}
        row["where"] = describe_subset(found["where"])
        row["chosen_afterwards"] = " and ".join(found["chosen_afterwards"])
        if "differences" in found:
            row["differences"] = "; ".join(found["differences"]) or "none"
    write(sys.stdout, "csv", Exported(list(rows[0]), iter(rows)))


def _flattened(record: Mapping[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in record.items():
        if name == "counts":
            row |= value
        elif name in ("ci", "range"):
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        else:
            row[name] = value
    return row


def _run_rows(found: "Comparison") -> list[dict[str, Any]]:
    shared: dict[str, Any] = {"baseline": found["baseline"], "exploratory": found["exploratory"]}
    if "difference" in found:
        shared["paired"] = f"{found['a']} - {found['b']}"
        shared["paired_difference"] = found["difference"]
        shared["paired_ci_low"], shared["paired_ci_high"] = found["ci"] or (None, None)
    return [_flattened(standing) | shared for standing in found["leaderboard"]]


def _effect_rows(found: "Comparison", factor: "Factor") -> list[dict[str, Any]]:
    counts = found["leaderboard"][0]["counts"]
    shared = {
        "split": found["split"],
        "role": found["role"],
        "kind": found["kind"],
        "metric": found["metric"],
        "custom_metric": found["custom_metric"],
        "average_over": found["average_over"],
        "declared": counts["declared"],
        "voided": counts["voided"],
        "unresolved": counts["unresolved"],
        "exploratory": found["exploratory"],
    }
    return [_flattened({"factor": factor["name"], **effect, **shared}) for effect in factor["effects"]]


FORMATS = {"markdown": markdown, "csv": csv, "latex": latex}
ESCAPES = {"markdown": _in_markdown, "latex": _in_latex}  # for one line, whose bare % would hide its caveats in LaTeX
