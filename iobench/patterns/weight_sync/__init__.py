"""`weight-sync`: trainers hand their weights to rollout servers through the storage."""
