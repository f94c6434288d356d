"""A request for inference, as the cache sees it."""

from collections.abc import Hashable
from typing import NamedTuple


class InferenceRequest(NamedTuple):
    # In seconds since the first.
    arrival: float
    tokens: int
    # One for each chunk of the prompt, the last partial one included. Equal ones mean an equal prefix.
    chunks: list[Hashable]
