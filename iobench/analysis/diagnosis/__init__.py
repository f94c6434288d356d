"""Runs the rules that name findings, and holds the evidence that they share.

Rules do not simulate: they read what was measured, with `metrics/pace.py`. Only a loader's remedy is chosen in the
simulator. A rule refers to another's finding by its type in `kinds.py`. Findings may share an id, and all are reported.
"""
