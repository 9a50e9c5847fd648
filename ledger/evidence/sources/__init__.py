"""The built-in evidence sources. `choose.py` opens the one that a user names."""
