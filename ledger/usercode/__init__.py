"""Loading users' code, and pinning the files that it is made of."""
