"""Runs patterns without real time."""
