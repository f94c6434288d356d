"""What the imitations of libraries share: the `library` key, a model's tensors, and schedules of requests.

A library that saves or loads weights only lists its files and requests. This package and `checkpoint/files` send them.
"""
