"""What a run measured, before any analysis."""
