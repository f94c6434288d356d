"""The `training-read` pattern. Internal."""
