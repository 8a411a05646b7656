"""Rehearses a recovery with the user's own Terraform, and only reads.

`check.py` is the way in. `core.py` runs Terraform in the folder that `shadow.py` makes. `rounds.py` plans
until each lost object has an import that works or has none left to try, and `outcomes.py` reads the result.
"""
