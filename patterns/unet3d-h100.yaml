# MLPerf Storage's 3D U-Net on H100: 147 MB files, 3.2 GB/s a GPU; unofficial
pattern: training-read
gpus: 1
mlperf: true
dataset:
  shards: 3500    # 500 steps of one GPU, the least that MLPerf allows
  samples_per_shard: 1
  sample_size: 146600628
  sample_size_stdev: 68341808
order: shuffled-shards
batch_size: 7
step_time: 0.323
readers: 4
epochs: 5
require:
  mlperf.au: ">= 90%"
