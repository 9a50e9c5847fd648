"""From a file, and what an auditor trusts, to what is proved. Part of the trusted base. Start at `verifier.py`."""
