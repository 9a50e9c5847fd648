"""Pools splits in pandas, as `ledger replay --split` does.

Unlike these lines, `replay` refuses splits of different roles, and leaves out a run that has no score on one of them.
"""

import pandas as pd

from ledger import Ledger

ledger = Ledger.open("ledger.db")
tag = ledger.status()["plan"]["average_over"]
rows = pd.DataFrame(ledger.rows("accounting", split="*")).query("run_state == 'closed'")  # or "week-*"
rows = rows.dropna(subset="score").assign(stratum=lambda rows: [(tags or {}).get(tag) for tags in rows.tags])
scores = rows.groupby(["run", "kind", "stratum"], dropna=False).score.mean().groupby(["run", "kind"]).mean()
print(scores)
