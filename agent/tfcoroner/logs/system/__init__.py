"""Reads the logs of the kernel, systemd and the kubelet."""
