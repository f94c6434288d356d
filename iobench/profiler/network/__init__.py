"""What the job's sockets moved, and which of them led to its store."""
