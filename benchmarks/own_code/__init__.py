"""The user's own code under iobench: beside the same code without it, under planted limits, and its cost a step."""
