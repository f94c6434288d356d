"""The built-in storage clients. Internal."""
