"""Talking to outside services."""
