"""The `throughput` pattern. Internal."""
