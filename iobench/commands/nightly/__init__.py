"""`iobench nightly`."""
