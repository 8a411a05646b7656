"""Watches the job's command from a process of its own, and reports its deaths."""
