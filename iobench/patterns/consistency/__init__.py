"""The `consistency` pattern. Internal."""
