"""Prepares, runs, probes, saves and cleans up. Internal."""
