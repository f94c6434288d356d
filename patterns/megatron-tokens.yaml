# Megatron-style token reads: small random reads of large files, where only latency matters
pattern: training-read
gpus: 8
dataset:
  shards: 8
  samples_per_shard: 131072
  sample_size: 16KiB    # 4,096 tokens of 4 bytes
order: random-samples
batch_size: 8
step_time: 1s
readers: 2
steps: 60
