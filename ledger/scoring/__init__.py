"""How predictions are scored. This is trusted code.

The core, which the kernel's rules use to recompute what a ledger records:

    kinds/         one object for each kind of case, with its checks and its formulas
    metrics.py     what a metric is, and the guard around a user's own
    scores.py      a run's score, its counts and its clustered standard error; training rewards
    baselines.py   what each baseline predicts
    cells.py       how one cell of a table is parsed, which the `column:` baseline depends on

intervals.py builds on the core. No rule uses it.
"""
