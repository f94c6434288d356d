"""Several jobs on one storage, and what they do to each other."""
