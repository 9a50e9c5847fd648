"""The formats, and all that differs between them.

A ledger starts in the format of its event 0, and `ledger.upgraded` raises that. Each event is judged by the format
in force at its place, `State.format`, so that a history that once verified always does.

Format 2 adds `ledger.upgraded`, and changes no rule or formula. One that it comes to change belongs here.
"""

OLDEST = 1
NEWEST = 2  # the only one that is written
