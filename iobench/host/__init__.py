"""What this host has and does: its cores, memory, limits and network."""
