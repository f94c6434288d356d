"""What saves and restores mean: their metrics, findings and report."""
