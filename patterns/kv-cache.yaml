# Inference: conversations with Llama 3 8B fetch their cached prefixes; 20 seconds and about 2 GiB
pattern: kv-cache
model: llama3-8b
