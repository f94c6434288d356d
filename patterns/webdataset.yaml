# WebDataset-style stream: shuffled tar shards of images, 300 MB/s a GPU
pattern: training-read
gpus: 8
dataset:
  shards: 256
  samples_per_shard: 1000
  sample_size: 117kB
  sample_size_stdev: 40kB
  format: tar
order: shuffled-shards
request_size: 8MiB
batch_size: 256
step_time: 100ms
readers: 8
duration: 60s
