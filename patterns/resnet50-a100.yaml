# MLPerf Storage's ResNet-50 on A100: streamed shards, 105 MB/s a GPU; unofficial
pattern: training-read
gpus: 1
mlperf: true
dataset:
  shards: 1024
  samples_per_shard: 1251
  sample_size: 114660
order: shuffled-shards
request_size: 256KiB
batch_size: 400
step_time: 0.435
readers: 8
epochs: 5
require:
  mlperf.au: ">= 90%"
