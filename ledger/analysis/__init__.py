"""Rows, statistics and exports, all drawn from a verified replay."""
