"""Reads the traces that a Go program prints when it crashes."""
