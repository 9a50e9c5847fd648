"""Kinds of case, metrics, baselines, scores and their intervals. Trusted code."""
