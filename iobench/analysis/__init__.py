"""Pure functions from a measurement to metrics, findings and verdicts. Internal."""
