"""Attestations: a cited score as an in-toto statement, which anyone can recompute from the ledger.

`shape.py` has its fields, `statement.py` works them out, `sentence.py` words them, and `confirming.py` checks a file.
"""
