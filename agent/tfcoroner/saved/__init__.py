"""Reads the input that a person saved: logs, folders, archives and bundles."""
