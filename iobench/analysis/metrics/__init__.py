"""What a run's figures are, and how each follows from the measurement."""
