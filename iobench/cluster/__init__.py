"""Worker processes and hosts, and the messages between them. Internal.

Each run has new workers, so that none inherits another run's connections, buffers or threads. Collectives that come at
every step are MPI all-reduces, and the rest go through task 0. A batch's arrival is announced ahead of its step, which
hides the trip through MPI.
"""
