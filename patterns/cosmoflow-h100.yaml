# MLPerf Storage's CosmoFlow on H100: a 2.8 MB file a step, 808 MB/s a GPU; unofficial
pattern: training-read
gpus: 1
mlperf: true
dataset:
  shards: 524288
  samples_per_shard: 1
  sample_size: 2828486
  sample_size_stdev: 71311
order: shuffled-shards
request_size: 256KiB
batch_size: 1
step_time: 0.0035
readers: 4
epochs: 5
require:
  mlperf.au: ">= 70%"
