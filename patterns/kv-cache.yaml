# Inference: conversations with Llama 3 8B fetch their cached prefixes; about 20 seconds and 2 GiB
pattern: kv-cache
model: llama3-8b
chunk_tokens: 256
conversations:
  requests_per_second: 2
  turns: 4
duration: 20s
capacity: 2GiB
