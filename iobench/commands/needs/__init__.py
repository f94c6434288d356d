"""`iobench needs`."""
