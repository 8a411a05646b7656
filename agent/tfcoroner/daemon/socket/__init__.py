"""The Unix socket on which jobs reach the daemon: its protocol, its server and its handlers."""
