# Training, another job's checkpoints and a model load on one storage; about a minute and 3 GiB
pattern: together
alone: true
jobs:
  - name: training
    run:
      pattern: training-read
      gpus: 4
      dataset: {shards: 64, samples_per_shard: 200, sample_size: 64KiB}
      request_size: 1MiB
      batch_size: 8
      step_time: 50ms
  - name: saving
    start: 3s
    run: {pattern: checkpoint, gpus: 2, size_per_gpu: 256MiB, count: 2, interval: 2s, keep: 1, restore: false}
  - name: serving
    start: 14s
    run: {pattern: model-load, gpus: 2, gpus_per_replica: 2, size: 1GiB}
