# WebDataset, one streamed GET for each tar shard of images, 300 MB/s a GPU
pattern: training-read
library: webdataset
gpus: 8
dataset:
  shards: 256
  samples_per_shard: 1000
  sample_size: 117kB
batch_size: 256
step_time: 100ms
readers: 8
duration: 60s
