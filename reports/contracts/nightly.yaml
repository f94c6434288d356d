# The nightly run on MinIO: reads at 40 MB/s, a checkpoint and a shuffle
contract: Nightly storage check
gpus: 2
repeats: 3
tests:
  - name: Training reads
    run:
      pattern: training-read
      dataset: {shards: 20, samples_per_shard: 80, sample_size: 100kB}
      request_size: 1MB
      batch_size: 10
      step_time: 50ms
      probes: false
    require:
      gpu.utilization: ">= 90%"
      requests.errors: "<= 0"
  - name: Checkpoint
    run: {pattern: checkpoint, size_per_gpu: 20MiB, mode: async, count: 3, interval: 1s}
    require:
      checkpoint.durable_time: "<= 10s"
      restore.time: "<= 10s"
  - name: Shuffle
    run: {pattern: shuffle, size_per_gpu: 8MiB, partitions_per_gpu: 4, rounds: 3}
    require:
      shuffle.time: "<= 10s"
