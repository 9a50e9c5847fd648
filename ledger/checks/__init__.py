"""Heuristics: what breaks no rule, but makes a result weaker than it looks. A check can fail or warn, and never prove.

A check is one function under `@check`, in any module of this folder. `registry.py` finds and runs them, `selection.py`
has what they are given, and `verification.py` passes them to the trusted code. The other modules are subjects.

A check that finds a leak fails the verdict on that run. Otherwise no claim, verdict or gate reads a check. Where one
depends on the same fact, that fact is a rule in `verdict`, which the check imports.
"""
