# A small trial that any laptop's disk should pass, in about a minute
contract: Laptop-sized storage trial
gpus: 2
repeats: 2
tests:
  - name: Training reads
    run:
      pattern: training-read
      dataset: {shards: 16, samples_per_shard: 200, sample_size: 64KiB}
      request_size: 1MiB
      batch_size: 16
      step_time: 40ms
    require:
      gpu.utilization: ">= 90%"
      read.latency_p99: "<= 500ms"
  - name: Checkpoint
    run: {pattern: checkpoint, size_per_gpu: 32MiB, mode: async, count: 3, interval: 1s}
    require:
      checkpoint.durable_time: "<= 5s"
      restore.time: "<= 5s"
  - name: Small files
    run: {pattern: small-files, files: 200, missing_share: 40%}
    require:
      files.load_time: "<= 5s"
