"""Fixed loads that find a storage's limits."""
