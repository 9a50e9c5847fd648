"""What `compare` found, worded once for the terminal and for documents."""

from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ledger.kernel.text import count
from ledger.views.labels import averaging, dollars, splits_label
from ledger_cli.output import cell, line, records, table
from ledger_cli.render import caveats, formatted, in_short, interval, metric_of, share

if TYPE_CHECKING:
    from ledger.views.compare import Comparison
    from ledger.views.leaderboard import Standing


class WordedTier(NamedTuple):
    heading: str | None
    rows: list[dict[str, Any]]


class WordedBoard(NamedTuple):
    title: str
    counts: str
    columns: list[str]
    tiers: list[WordedTier]
    legend: str
    difference: list[str]  # its lines, for exactly two runs


def worded(found: "Comparison", decimals: int = 6) -> WordedBoard:
    """`decimals` are those of the intervals. Scores stay numbers, for the caller to write."""
    from ledger.views.leaderboard import TIER_HEADINGS

    standings = found["leaderboard"]
    counts = standings[0]["counts"]
    columns = list(_standing(standings[0], decimals))
    if not any(standing["input_tokens"] or standing["output_tokens"] for standing in standings):
        columns.remove("tokens")
    if all(standing["cost"] is None for standing in standings):
        columns.remove("cost")
    tiers = []
    for tier, of_tier in groupby(standings, key=lambda standing: standing["tier"]):
        tiers.append(WordedTier(TIER_HEADINGS.get(tier), [_standing(standing, decimals) for standing in of_tier]))
    splits = splits_label(found["split"])
    return WordedBoard(
        title=f"{splits}: {metric_of(found)}, {averaging(found['average_over'])}; lower is better",
        counts=(
            f"{count(counts['declared'], 'case')} declared: {counts['scored']:,} scored, "
            f"{counts['voided']:,} voided, {counts['unresolved']:,} unresolved"
        ),
        columns=columns,
        tiers=tiers,
        legend=_legend(found),
        difference=_difference(found) if "difference" in found else [],
    )


def _standing(row: "Standing", decimals: int) -> dict[str, Any]:
    coverage = share(row["coverage"])
    return {
        "run": row["run"],
        "mode": f"{row['mode']} *" if row["primary"] else row["mode"],  # not by the name, which could end in a star
        "score": row["value"],
        "95% interval": interval(row["ci"], decimals),
        "skill": formatted(row["skill"], "+.1%"),
        "p (Holm)": formatted(row["p_holm"], ".2g"),
        "worst case": row["worst_case"],
        "coverage": f"{coverage} !" if row["low_coverage"] else coverage,
        "tokens": row["input_tokens"] + row["output_tokens"],
        "cost": None if row["cost"] is None else dollars(row["cost"]),
    }


def _legend(found: "Comparison") -> str:
    from ledger.views.leaderboard import GOOD_COVERAGE

    legend = "p is against the leader."
    if found["baseline"]:
        legend = f"Skill is against {found['baseline']}; {legend}"
    if any(standing["primary"] for standing in found["leaderboard"]):
        legend += " * marks the primary run."
    if any(standing["low_coverage"] for standing in found["leaderboard"]):
        legend += f" ! marks coverage below {GOOD_COVERAGE:.0%}."
    return legend


def _difference(found: "Comparison") -> list[str]:
    lines = [f"{found['a']} - {found['b']} = {found['difference']:+.6f} on {count(found['n'], 'case')}"]
    if len({standing["tier"] for standing in found["leaderboard"]}) > 1:
        lines.append("The two are not ranked together, so this is no fair test.")
    if found["ci"]:
        figures = f"standard error {found['stderr']:.6f} over {found['clusters']:,} clusters"
        lines.append(f"95% interval {interval(found['ci'])}, p = {found['p_value']:.2g} ({figures})")
    else:
        lines.append("There is no interval below two clusters.")
    return lines


def comparison(found: "Comparison") -> None:
    """For the terminal."""
    board = worded(found)
    line(board.title)
    line(board.counts)
    for tier in board.tiers:
        if tier.heading:
            line(f"\n{tier.heading}:")
        records(tier.rows, board.columns)
    line(board.legend)
    if board.difference:
        line("\n" + "\n".join(board.difference))
    if found.get("movers"):
        line(f"\nThe cases that add most to the difference, either way. A negative part favours {cell(found['a'])}:")
        rows = []
        for row in found["movers"]:
            a, b = in_short(found["kind"], row["a"]), in_short(found["kind"], row["b"])
            rows.append([row["case"], row["share"], a, b, row["outcome"], row["question"]])
        table(["case", "part", found["a"], found["b"], "outcome", "question"], rows)
    caveats(found["caveats"])
