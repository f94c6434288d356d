"""A pattern and a target for iobench, added from outside it."""
