"""The `replay` pattern. Internal."""
