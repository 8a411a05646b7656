"""Writes a record of each run to the bucket while it lives, and reads back those that were cut off."""
