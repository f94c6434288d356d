"""Runs the rules that name findings, and holds the evidence that they share."""
