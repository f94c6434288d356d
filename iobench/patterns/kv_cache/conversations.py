"""Requests from made-up conversations. Each turn's prompt is the conversation so far, and something new."""

import random
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Annotated

from pydantic import Field

from iobench.base.section import Count, CountOrZero, PositiveNumber, Section
from iobench.patterns.kv_cache.requests import InferenceRequest

_MOST_TOKENS, _MOST_TURNS, _MOST_OPEN = 10**6, 1000, 10**6


class Conversations(Section):
    """What the generator makes, where there is no trace."""

    requests_per_second: Annotated[PositiveNumber, Field(le=10**6)] = 2.0
    at_once: Annotated[Count, Field(le=_MOST_OPEN)] = 8
    turns: Annotated[Count, Field(le=_MOST_TURNS)] = 4
    system_tokens: Annotated[CountOrZero, Field(le=_MOST_TOKENS)] = 512
    tokens_per_turn: Annotated[Count, Field(le=_MOST_TOKENS)] = 256


@dataclass
class _Open:
    number: int
    tokens: int
    turns: int = 0


def _chunks(conversation: _Open, system_tokens: int, chunk_tokens: int) -> list[Hashable]:
    """A chunk is known by whose it is and where it ends. A partial one thus differs from the same chunk, filled up."""
    ends = (min(start + chunk_tokens, conversation.tokens) for start in range(0, conversation.tokens, chunk_tokens))
    return [(conversation.number if end > system_tokens else None, end) for end in ends]


def converse(spec: Conversations, chunk_tokens: int, seed: int) -> Iterator[InferenceRequest]:
    """Without end. Requests come at random, each from one of the open conversations."""
    draw, numbers, arrival = random.Random(seed), count(), 0.0
    placements: dict[int, _Open] = {}
    while True:
        placement = draw.randrange(spec.at_once)
        conversation = placements.pop(placement, None) or _Open(next(numbers), spec.system_tokens)
        conversation.tokens += max(1, round(spec.tokens_per_turn * draw.uniform(0.5, 1.5)))
        conversation.turns += 1
        if conversation.turns < spec.turns:
            placements[placement] = conversation
        yield InferenceRequest(arrival, conversation.tokens, _chunks(conversation, spec.system_tokens, chunk_tokens))
        arrival += draw.expovariate(spec.requests_per_second)
