"""`ledger apply`: bringing a ledger up to a study file.

file.py        reads the file into each command's settings, and `matrix.py` expands a table into its runs
rehearsal.py   makes the copy of the ledger on which the whole file is tried first
steps.py       says what a step is
setup.py       the steps before the runs: the plan, cases, outcomes, evidence, reveals and the analysis
runs.py        the steps that are runs
contest.py     those of a contest's entries, which `entries.py` finds in their folder
foresight.py   warns of a verdict that is bound to fail
procedure.py   the order of the steps, the budget, and the held-out reveal
"""
