"""From what was recorded on one host to that host's part of a profile."""
