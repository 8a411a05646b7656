"""Finds what happened to a run from its saved logs alone."""
