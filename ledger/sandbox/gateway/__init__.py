"""The one server that a case's process talks to, for its model calls and its searches."""
