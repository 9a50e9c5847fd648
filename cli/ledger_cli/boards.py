"""What `compare` found, worded once for the terminal and for documents."""

from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ledger.kernel.text import count, listed, some
from ledger.views.labels import averaging, dollars, quoted, splits_label
from ledger_cli.output import cell, line, paragraph, records, table
from ledger_cli.render import caveats, formatted, in_short, interval, metric_of, share, with_unclipped

if TYPE_CHECKING:
    from ledger.views.compare import Comparison
    from ledger.views.factors import Effect, Factor
    from ledger.views.leaderboard import Standing

_MOST_DIFFERENCES = 10


class WordedTable(NamedTuple):
    heading: str | None
    columns: list[str]
    rows: list[dict[str, Any]]


class WordedBoard(NamedTuple):
    caption: str  # what a document puts before the title
    title: str
    counts: str
    tables: list[WordedTable]
    legend: list[str]  # its lines
    difference: list[str]  # its lines, for exactly two runs


def worded(found: "Comparison", decimals: int = 6) -> WordedBoard:
    """`decimals` are those of the intervals. Scores stay numbers, for the caller to write."""
    from ledger.views.leaderboard import TUNING_REMARK

    factor = found["factor"]
    if factor is None:
        caption = "Leaderboard of"
        tables = _tiers(found, decimals)
        legend = [_legend(found, tables[0].columns)]
    else:
        caption = f"Effect of {quoted(factor['name'])} on"
        tables = _factor_tables(factor, decimals)
        legend = _factor_legend(factor)
    if found["role"] != "held-out":
        legend.append(TUNING_REMARK)
    counts = found["leaderboard"][0]["counts"]
    return WordedBoard(
        caption=caption,
        title=f"{_cases(found)}: {metric_of(found)}, {averaging(found['average_over'])}; lower is better",
        counts=(
            f"{count(counts['declared'], 'case')} declared: {counts['scored']:,} scored, "
            f"{counts['voided']:,} voided, {counts['unresolved']:,} unresolved"
        ),
        tables=tables,
        legend=legend,
        difference=_difference(found) if "difference" in found else [],
    )


def _cases(found: "Comparison") -> str:
    from ledger.verdict.names import describe_subset

    words = splits_label(found["split"])
    if found["where"]:
        words += f", cases with {describe_subset(found['where'])}"
    if "subset" in found["chosen_afterwards"]:
        words += " (chosen afterwards)"
    return words


# A leaderboard


def _tiers(found: "Comparison", decimals: int) -> list[WordedTable]:
    from ledger.views.leaderboard import TIER_HEADINGS

    standings = found["leaderboard"]
    columns = list(_standing(standings[0], decimals))
    if found["role"] != "held-out":
        columns.remove("mode")
    if all(standing["unclipped"] is None for standing in standings):
        columns.remove("unclipped")
    if not any(standing["input_tokens"] or standing["output_tokens"] for standing in standings):
        columns.remove("tokens")
    if all(standing["cost"] is None for standing in standings):
        columns.remove("cost")
    tables = []
    for tier, of_tier in groupby(standings, key=lambda standing: standing["tier"]):
        rows = [_standing(standing, decimals) for standing in of_tier]
        tables.append(WordedTable(TIER_HEADINGS.get(tier), columns, rows))
    return tables


def _standing(row: "Standing", decimals: int) -> dict[str, Any]:
    coverage = share(row["coverage"])
    return {
        "run": row["run"],
        "mode": f"{row['mode']} *" if row["primary"] else row["mode"],  # not by the name, which could end in a star
        "score": row["value"],
        "unclipped": row["unclipped"],
        "95% interval": interval(row["ci"], decimals),
        "skill": formatted(row["skill"], "+.1%"),
        "p (Holm)": formatted(row["p_holm"], ".2g"),
        "worst case": row["worst_case"],
        "coverage": f"{coverage} !" if row["low_coverage"] else coverage,
        "tokens": row["input_tokens"] + row["output_tokens"],
        "cost": None if row["cost"] is None else dollars(row["cost"]),
    }


def _legend(found: "Comparison", columns: list[str]) -> str:
    from ledger.views.leaderboard import GOOD_COVERAGE

    legend = "p is against the leader, corrected for all pairs."
    if found["baseline"]:
        legend = f"Skill is against {found['baseline']}; {legend}"
    if "mode" in columns and any(standing["primary"] for standing in found["leaderboard"]):
        legend += " * marks the primary run."
    if any(standing["low_coverage"] for standing in found["leaderboard"]):
        legend += f" ! marks coverage below {GOOD_COVERAGE:.0%}."
    if found["where"] and ("tokens" in columns or "cost" in columns):
        legend += " What a run spent is for all the cases."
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
    if "rival" in found["chosen_afterwards"]:
        lines.append("This is not the registered pair of runs.")
    if found["differences"]:
        lines.append(f"They differ in {listed(found['differences'], _MOST_DIFFERENCES)}.")
    else:
        lines.append("No pinned file or setting differs between them.")
    return lines


# The effect of a factor


def _factor_tables(factor: "Factor", decimals: int) -> list[WordedTable]:
    levels = [
        {
            "level": level["level"],
            "mean score": level["value"],
            "unclipped": level["unclipped"],
            "combinations": len(level["runs"]),
        }
        for level in factor["levels"]
    ]
    effects = [_effect(effect, decimals) for effect in factor["effects"]]
    return [
        WordedTable(
            f"The levels of {quoted(factor['name'])}",
            ["level", *with_unclipped("mean score", levels), "combinations"],
            levels,
        ),
        WordedTable("Paired differences, between runs that are otherwise alike", list(effects[0]), effects),
    ]


def _effect(effect: "Effect", decimals: int) -> dict[str, Any]:
    low, high = effect["range"]
    return {
        "level": effect["a"],
        "minus": effect["b"],
        "difference": effect["difference"],
        "95% interval": interval(effect["ci"], decimals),
        "p (Holm)": formatted(effect["p_holm"], ".2g"),
        "combinations": effect["combinations"],
        "range": f"{low:+.{decimals}f} to {high:+.{decimals}f}",
    }


def _factor_legend(factor: "Factor") -> list[str]:
    first = factor["effects"][0]
    lines = [
        f"The intervals are over {count(first['n'], 'case')} in {count(first['clusters'], 'cluster')}. "
        "The range is of the difference across the combinations of the other factors."
    ]
    return lines + unfairness(factor)


def unfairness(factor: "Factor") -> list[str]:
    """Return a sentence if any of the matched runs could know held-out outcomes."""
    if factor["mixes_modes"]:
        return [f"This mixes blind runs with the unblinded {some(factor['unblinded'])}, so it is no fair test."]
    if factor["unblinded"]:
        return ["All these runs are unblinded, and so could know the outcomes."]
    return []


# The terminal


def comparison(found: "Comparison") -> None:
    board = worded(found)
    line(cell(board.title))
    line(board.counts)
    for each in board.tables:
        if each.heading:
            line(f"\n{cell(each.heading)}:")
        records(each.rows, each.columns)
    for text in board.legend:
        paragraph(text)
    if board.difference:
        line("\n" + "\n".join(map(cell, board.difference)))
    if found.get("movers"):
        line(f"\nThe cases that add most to the difference, either way. A negative part favours {cell(found['a'])}:")
        rows = []
        for row in found["movers"]:
            a, b = in_short(found["kind"], row["a"]), in_short(found["kind"], row["b"])
            rows.append([row["case"], row["share"], a, b, row["outcome"], row["question"]])
        table(["case", "part", found["a"], found["b"], "outcome", "question"], rows)
    caveats(found["caveats"])
