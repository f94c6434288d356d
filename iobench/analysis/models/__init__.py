"""The one description of a model: its tensors, from its shape or its own files, and how a job splits them."""
