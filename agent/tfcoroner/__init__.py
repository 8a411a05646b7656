"""Finds out why Terraform, OpenTofu or a provider died. The modules are private."""

__version__ = "0.3.0"
