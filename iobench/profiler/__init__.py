"""Records the I/O of a real job. Internal."""
