"""Agents that run behind the gateway or in the sandbox, and running them again from the record."""
