"""Reads a root module's past runs for its need, its trend and its steps."""
