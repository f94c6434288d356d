"""Runs that follow each other, saved as they go.

Each is a `Series`, which may choose its next run by the last. `driver.py` saves the result after each run, so a killed
command keeps every run that it had finished.
"""
