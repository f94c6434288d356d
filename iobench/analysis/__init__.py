"""Pure functions from a measurement to metrics, findings and verdicts, for any workload. Internal.

It works from what the engine recorded, and from the small descriptions in `results/workload.py`. A phase is known by
its role, never by its name. Each pattern brings its own metrics, findings, probes and report sections.
"""
