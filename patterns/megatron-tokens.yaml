# Megatron's token files: small random windows of large files, which are mapped on a folder
pattern: training-read
gpus: 8
dataset:
  shards: 8
  samples_per_shard: 131072
  sample_size: 16KiB    # 4,096 tokens of 4 bytes
order: random-samples
library: megatron
batch_size: 8
step_time: 1s
readers: 2
steps: 60
