"""`iobench sweep`."""
