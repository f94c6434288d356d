# MosaicML Streaming's first epoch, in shards of 64 MB, 300 MB/s a GPU
pattern: training-read
library: mosaic-streaming
gpus: 8
dataset:
  shards: 1024
  samples_per_shard: 550
  sample_size: 117kB
batch_size: 256
step_time: 100ms
readers: 8
epochs: 1
