"""What the imitations of libraries share: the `library` key, a model's tensors, and schedules of requests."""
