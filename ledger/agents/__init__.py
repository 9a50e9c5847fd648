"""Agents: Python functions, programs, language models and baselines."""
