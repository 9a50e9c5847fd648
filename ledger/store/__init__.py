"""Opening and changing a ledger, and the other files that belong to it. No verdict rests on any of this.

A command opens a `Session` (session.py) on a `Workspace`. The session loads the state of the cases in its scope, which
it finds through index.py. It adds events in a `Transaction`, which puts each through the kernel's rules, and hands it
to append.py to be chained, signed and stored in the tables of tables.py. advice.py turns a broken rule into an error
that says what to do.

keys.py and sealing.py hold all that needs a private key. reading.py and executor.py do for a replay what the kernel may
not: copy a file, and start a process.
"""
