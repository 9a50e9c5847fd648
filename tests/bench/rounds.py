"""A weekly tournament, by the manual's recipe: python tests/bench/rounds.py ROUNDS

Each week has 200 new questions, which resolve before the next, and five agents answer them. As in the recipe, the file
of questions lists every question so far.

`reveal` and `anchor` each verify the whole ledger, so that nothing is revealed or stamped on a broken history. A
separate `score` would verify it a third time.
"""

import json
import shutil
import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from inputs import write
from ledger import Ledger
from measure import command, in_turn, row
from stages import copy_of, kept

sys.path.append(str(Path(__file__).parents[1] / "support"))
from authorities import Tsa
from servers import Server

QUESTIONS = 200
AGENTS = 5
FIRST_DAY = date(2990, 1, 1)  # far ahead, since no round may have come due


def write_questions(this_week):
    rows = []
    for week in range(1, this_week + 1):
        resolves = FIRST_DAY + timedelta(weeks=week, days=3)
        for n in range(QUESTIONS):
            question = {"id": f"q{week}-{n}", "question": f"Will {n} happen in week {week}?", "resolves": resolves}
            if week == this_week:
                rows.append(question | {"status": "open", "outcome": "", "resolved_on": ""})
            else:
                rows.append(question | {"status": "closed", "outcome": n % 2, "resolved_on": resolves})
    Path("questions.csv").unlink(missing_ok=True)  # a copy's file is a link to the kept one
    write("questions.csv", rows)


def play(week, tsa):
    """The seconds that each kind of command takes in this round."""
    write_questions(week)
    name, today = f"week-{week:03}", FIRST_DAY + timedelta(weeks=week)
    this_weeks = [
        "--where",
        "status=open",
        "--set",
        f"cutoff={today}",
        "--set",
        f"id={{id}}@{today}",
        "--map",
        "group=id",
    ]
    every_round = ["--split", "week-*"]
    seconds = {"declare": command("declare", "questions.csv", "--split", name, *this_weeks), "run": 0, "close": 0}
    seconds["reveal"] = command("reveal", "questions.csv", *every_round, "--skip-unknown", "--score")
    seconds["fetch"] = command("fetch", "--source", "corpus:news.jsonl", "--split", name, "--live")
    for agent in range(AGENTS):
        seconds["run"] += command("run", f"agent-{agent}", "--agent", "agent.py:forecast", *every_round)
        seconds["close"] += command("close", f"agent-{agent}", *every_round)
    seconds["anchor"] = command("anchor", "--tsa", tsa)
    return seconds


def before(week, earlier, tsa):
    """The folder as it is before that week's round, played on from an earlier one."""

    def make():
        if earlier is None:
            Ledger.init(average_over="group")
            Path("news.jsonl").write_text(json.dumps({"text": "It may happen.", "indexed_at": "2025-01-01"}))
            Path("agent.py").write_text("def forecast(brief):\n    return 0.3\n")
        else:
            shutil.copytree(earlier, ".", dirs_exist_ok=True)
        for played in range(len(Ledger.open().status()["splits"]) + 1, week):
            play(played, tsa)

    return kept(f"before-week-{week}", make)


def main(rounds):
    shutil.rmtree("tsa", ignore_errors=True)  # the certificates of an earlier try
    authority = Server(Tsa())
    folders, latest = {}, None
    for week in (2, max(rounds // 10, 3), rounds):  # the second round is the first that has outcomes to reveal
        latest = folders[week] = before(week, latest, authority.url)

    def one_round(week):
        with copy_of(folders[week]):
            seconds = play(week, authority.url)
            return {"round": sum(seconds.values()), **seconds, "verify": command("verify")}

    found = in_turn(5, {week: partial(one_round, week) for week in folders})
    authority.stop()
    for week, seconds in found.items():
        for name, value in seconds.items():
            row(f"week {week}: {name}", value, "s")
    first, last = found[2], found[rounds]
    allowed = first["round"] + last["verify"]
    row(f"week {rounds}, over week 2 and one verification", last["round"] / allowed, "times")
    row("  both without the time stamp", (last["round"] - last["anchor"]) / (allowed - first["anchor"]), "times")


if __name__ == "__main__":
    main(int(sys.argv[1]))
