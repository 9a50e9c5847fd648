"""Finding secrets, and keeping them out of the ledger and the output."""
