"""One command on a study, and on one of a tenth of its cases: python tests/bench/growth.py COMMAND CASES"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import median

from ledger import Ledger
from measure import command, row
from million import VIEWS
from stages import STAGES, copy_of, study

sys.path.append(str(Path(__file__).parents[1] / "support"))
from authorities import Tsa
from servers import Server


def anchor(cases):
    authority = Server(Tsa())
    seconds = command("anchor", "--tsa", authority.url)
    authority.stop()
    return seconds


def blob(cases):
    last_search = Ledger.open().log(case=f"case-{cases - 1:07}", type="evidence.fetched")
    return command("blob", json.loads(next(iter(last_search)))["data"]["texts"][:16])


def close(cases):
    """Every case but one is recorded as failed."""
    command("predict", "partial", "one-0.csv")
    return command("close", "partial")


def key(cases):
    command("key", "new", "other.key")
    return command("key", "grant", Ledger.public_key("other.key"))


def reproduce(cases):
    """Every case takes a sandbox of its own, so this study has a hundredth of the cases."""
    command("run", "sealed", "--agent", "cmd:echo 0.5", "--sandbox")
    return command("reproduce", "sealed")


def void(cases):
    """A tenth of the cases."""
    return command("void", *(f"case-{n:07}" for n in range(0, cases, 10)), "--reason", "ill-posed")


def plain(*words):
    return lambda cases: command(*words)


# Each command with the stage that it starts from. `demo` and `init` have no cases to grow with.
COMMANDS = {
    "declare": ("init", plain("declare", *STAGES["declare"])),
    "seal": ("declare", plain("seal", *STAGES["seal"])),
    "fetch": ("seal", plain("fetch", *STAGES["fetch"])),
    "run": ("fetch", plain("run", "instant", "--agent", "agent.py:agent")),
    "predict": ("fetch", plain("predict", *STAGES["predict"])),
    "close": ("fetch", close),
    "reproduce": ("fetch", reproduce),
    "reveal": ("predict", plain("reveal")),
    "score": ("reveal", plain("score")),
    "void": ("score", void),
    "correct": ("score", plain("correct", "corrections.csv", "--reason", "ties")),
    "replay": ("score", plain("replay")),
    "compare": ("score", plain("compare")),
    "report": ("score", plain("report")),
    "export": ("score", plain(*VIEWS["export predictions"])),
    "sql": ("score", plain(*VIEWS["sql on case_timeline"])),
    "verify": ("score", plain("verify")),
    "audit": ("score", plain("audit")),
    "checkpoint": ("score", plain("checkpoint")),
    "anchor": ("score", anchor),
    "attest": ("score", plain("attest", "bulk", "-o", "score.json")),
    "publish": ("score", plain("publish", "-o", "public.db")),
    "fork": ("score", plain("fork", "ledger.db", "fork.db")),
    "key": ("score", key),
    "status": ("score", plain("status")),
    "log": ("score", plain("log")),
    "show": ("score", plain("show", "case-0000001")),
    "brief": ("score", plain("brief", "case-0000001")),
    "blob": ("score", blob),
}


def seconds_for(name, cases):
    stage, work = COMMANDS[name]
    with copy_of(study(cases, stage)):
        return work(cases)


def main(name, cases):
    if name == "reproduce":
        cases //= 100
    tenth = partial(seconds_for, name, cases // 10)
    before, large = tenth(), seconds_for(name, cases)
    small = median([before, tenth(), tenth()])
    row(f"{name}: {large:.1f} s for {cases:,} cases, over {small:.1f} s for a tenth", large / small, "times")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
