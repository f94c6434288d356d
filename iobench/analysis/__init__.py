"""Pure functions from a measurement to metrics, findings and verdicts, for any workload. Internal."""
