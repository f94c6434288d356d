"""The general rules. A function here that is marked `in_turn` runs for every pattern and every profile."""
