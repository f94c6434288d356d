"""The names under which the GPUs book what they did."""

# Seconds. The first two also have a spread.
FIRST_TOKEN, FIRST_TOKEN_RECOMPUTING = "kv.first_token", "kv.first_token_recomputing"
QUEUED, FETCHING, LAST_ARRIVAL = "kv.queued", "kv.fetching", "kv.last_arrival"
# Seconds, with a spread: from a chunk being computed until it is on the storage.
WRITING = "kv.writing"
# Tokens: of all prompts, those that were not computed, and of those the ones that the storage gave.
TOKENS, CACHED_TOKENS, FETCHED_TOKENS = "kv.tokens", "kv.cached_tokens", "kv.fetched_tokens"
# Chunks. A late one would have been a hit, had its write ended.
CHUNKS, RAM_HITS, STORAGE_HITS, LATE_CHUNKS = "kv.chunks", "kv.ram_hits", "kv.storage_hits", "kv.late_chunks"
