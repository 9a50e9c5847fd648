"""The `ledger` command. Each command parses, makes one call on `ledger.Ledger`, and renders."""
