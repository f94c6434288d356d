"""Inference servers that keep the KV caches of prompts on the storage."""
