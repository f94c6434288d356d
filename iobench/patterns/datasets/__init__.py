"""What a training loader reads: generated shards, or a dataset that exists. Internal."""
