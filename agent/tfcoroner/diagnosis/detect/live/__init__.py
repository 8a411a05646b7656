"""Finds what happened to a run that was watched."""
