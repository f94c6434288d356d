"""What runs in a worker: GPUs, requests, retries, steps and the recorder. Internal.

A pattern only asks for requests and steps, and the engine times and records them. Payload never crosses processes.

Memory does not grow with objects or duration. Names, sizes and orders follow from indexes, histograms have logarithmic
bins, the timeline's bins widen, and only a sample of single requests is kept.
"""
