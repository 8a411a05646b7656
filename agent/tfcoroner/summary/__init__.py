"""Counts runs and deaths, and tells which deaths are new or began with an upgrade."""
