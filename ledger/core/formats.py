"""The formats, and all that differs between them.

A ledger starts in the format of its event 0. A `ledger.upgraded` event raises the format for the events after it.
`State.format` is the one in force.

Formats 1 and 2 have the same rules and formulas, so only the upgrade's own rule reads `State.format`. When a format
comes to change one, the difference belongs here. It applies from the upgrade on, so that a history that once
verified always does.
"""

OLDEST = 1
NEWEST = 2  # the only one that is written
