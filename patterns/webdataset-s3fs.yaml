# WebDataset through s3fs's 50 MiB blocks, 300 MB/s a GPU; needs an s3:// target
pattern: training-read
library: webdataset-s3fs
gpus: 8
target: null://  # give --target s3://BUCKET/PREFIX
dataset:
  shards: 256
  samples_per_shard: 1000
  sample_size: 117kB
batch_size: 256
step_time: 100ms
readers: 8
duration: 60s
