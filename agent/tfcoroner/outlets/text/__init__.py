"""Writes results as text for a terminal."""
