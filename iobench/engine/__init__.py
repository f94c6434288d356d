"""What runs in a worker: GPUs, requests, retries, steps and the recorder. Internal."""
