"""The user's own functions: their processes, and what the kernel counts of them."""
