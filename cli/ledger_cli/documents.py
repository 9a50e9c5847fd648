"""A leaderboard for a paper or a CI summary. Its caveats and its ledger's root are always a part of it."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ledger.views.labels import head_label
from ledger_cli.boards import worded
from ledger_cli.output import cell

if TYPE_CHECKING:
    from ledger.views.compare import Comparison

_OF_WORDS = ("run", "mode")  # the columns that are set to the left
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
    blocks = [f"**Leaderboard of {_in_markdown(board.title)}.** {board.counts}."]
    for tier in board.tiers:
        if tier.heading:
            blocks.append(f"{tier.heading}:")
        lines = [_markdown_row(board.columns)]
        lines.append(_markdown_row("---" if column in _OF_WORDS else "---:" for column in board.columns))
        lines += [_markdown_row(row[column] for column in board.columns) for row in tier.rows]
        blocks.append("\n".join(lines))
    blocks.append(_in_markdown(board.legend))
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


def latex(found: "Comparison") -> None:
    """It needs no package. The starred table spans a page of two columns, and is an ordinary one on a page of one."""
    board = worded(found, _LATEX_DECIMALS)
    alignment = "".join("l" if column in _OF_WORDS else "r" for column in board.columns)
    lines = [
        r"\begin{table*}",
        rf"\caption{{Leaderboard of {_in_latex(board.title)}. {board.counts}.}}",
        r"\label{tab:leaderboard}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        _latex_row(board.columns),
    ]
    for tier in board.tiers:
        lines.append(r"\hline")
        if tier.heading:
            lines.append(rf"\multicolumn{{{len(board.columns)}}}{{l}}{{\emph{{{tier.heading}}}}} \\")
        lines += [_latex_row(row[column] for column in board.columns) for row in tier.rows]
    lines += [r"\hline", r"\end{tabular}", r"\par\smallskip\raggedright"]
    below = [board.legend]
    if board.difference:
        below.append(_paired(board.difference))
    below += [*_remarks(found), _source(found)]
    lines += [rf"{_in_latex(text)}\par" for text in below]
    lines.append(r"\end{table*}")
    print("\n".join(lines))


def csv(found: "Comparison") -> None:
    """One row for each run, with the figures unrounded. Each has the caveats, so that none is cited without them."""
    from ledger.views.export import Exported, write

    rows = []
    for standing in found["leaderboard"]:
        row: dict[str, Any] = {}
        for name, value in standing.items():
            if name == "counts":
                row |= standing["counts"]
            elif name == "ci":
                row["ci_low"], row["ci_high"] = standing["ci"] or (None, None)
            else:
                row[name] = value
        row["baseline"] = found["baseline"]
        row["exploratory"] = found["exploratory"]
        if "difference" in found:
            row["paired"] = f"{found['a']} - {found['b']}"
            row["paired_difference"] = found["difference"]
            row["paired_ci_low"], row["paired_ci_high"] = found["ci"] or (None, None)
        row["caveats"] = "; ".join(_remarks(found))
        rows.append(row | {"origin": found["origin"], "size": found["size"], "root": found["root"]})
    write(sys.stdout, "csv", Exported(list(rows[0]), iter(rows)))


FORMATS = {"markdown": markdown, "csv": csv, "latex": latex}
ESCAPES = {"markdown": _in_markdown, "latex": _in_latex}  # for one line of text
