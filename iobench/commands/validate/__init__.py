"""`iobench validate`."""
