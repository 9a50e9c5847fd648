"""Changing a ledger: transactions, lookups, appending, private keys and sealing. No verdict rests on any of this."""
