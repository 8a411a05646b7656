"""Incidents on disk: one writer, any number of readers. docs/reference/storage.md has the layout."""
