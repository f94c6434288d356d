"""What a loader's run means: its findings, probes and remedies."""
