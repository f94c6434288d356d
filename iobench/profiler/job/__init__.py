"""From the hosts' parts to the job's result and its patterns."""
