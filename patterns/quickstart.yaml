# Four GPUs read shards from a local folder and save twice; about ten seconds
pattern: training-read
gpus: 4
target: ./iobench-data
dataset:
  shards: 32
  samples_per_shard: 400
  sample_size: 32KiB
request_size: 1MiB
batch_size: 32
step_time: 50ms
checkpoint:
  size_per_gpu: 8MiB
  every: 50
  mode: async
