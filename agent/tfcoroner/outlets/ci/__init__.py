"""Tells a CI system about an incident, in that system's own terms."""
