"""Sources, and the lookups that an agent can make as of a cutoff."""
