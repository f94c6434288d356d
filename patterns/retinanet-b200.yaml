# MLPerf Storage's RetinaNet on B200: 323 kB files, 163 MB/s a GPU; unofficial
pattern: training-read
gpus: 1
mlperf: true
dataset:
  shards: 100000
  samples_per_shard: 1
  sample_size: 322957
order: random-samples
batch_size: 24
step_time: 0.04755
readers: 8
epochs: 5
require:
  mlperf.au: ">= 85%"
