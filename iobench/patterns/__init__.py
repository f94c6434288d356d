"""The built-in I/O patterns. Internal."""
