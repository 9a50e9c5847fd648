"""Heuristics. Each turns a state into findings. It can fail or warn, and never prove."""
