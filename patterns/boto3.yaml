# A map-style dataset on boto3, one GET an image, 37 MB/s a GPU; needs an s3:// target
pattern: training-read
library: boto3
gpus: 8
target: null://  # give --target s3://BUCKET/PREFIX
dataset:
  shards: 160000
  samples_per_shard: 1
  sample_size: 117kB
batch_size: 32
step_time: 100ms
readers: 8
epochs: 1
