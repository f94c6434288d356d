"""Worker processes and hosts, and the messages between them. Internal."""
