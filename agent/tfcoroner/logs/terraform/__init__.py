"""Reads what Terraform, OpenTofu and their wrappers print."""
