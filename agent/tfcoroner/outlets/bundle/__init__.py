"""Writes an incident and its files as one archive."""
