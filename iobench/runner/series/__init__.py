"""Runs that follow each other, saved as they go."""
