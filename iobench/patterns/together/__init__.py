"""Several jobs on one storage, and what they do to each other.

The jobs share no process, so one cannot slow another through the interpreter or a pool of connections.
"""
