"""From a file, and what an auditor trusts, to what is proved.

This folder, `core` and `log` are the *trusted base*, with the six small modules beside them that they import: all the
code of ours on which a verdict rests. `core/__init__.py` explains the words. Then start at `verifier.py`.
"""
