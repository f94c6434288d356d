"""Units, errors, secrets, the log, and the base of users' files. Internal."""
