"""Runs the job's command. It is small and uses only the standard library, so that it cannot fail the job."""
