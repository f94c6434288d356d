"""The files that a checkpoint is made of, and the requests that move them."""
