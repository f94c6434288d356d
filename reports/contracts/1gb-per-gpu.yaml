# 1 GB/s for every GPU, the slowest included, flat out and under a step loop
contract: 1 GB/s per GPU
gpus: 8
repeats: 3
tests:
  - name: Flat out
    run: {pattern: throughput, object_size: 1GiB, request_size: 16MiB, concurrency: 16, duration: 60s}
    require:
      read.throughput_per_gpu: ">= 1 GB/s"
      read.throughput_worst_gpu: ">= 1 GB/s"
  - name: Under a step loop
    run:
      pattern: training-read
      dataset: {shards: 256, samples_per_shard: 1000, sample_size: 1MB}
      request_size: 16MiB
      batch_size: 100
      step_time: 100ms
      readers: 16
      duration: 60s
    require:
      gpu.utilization: ">= 95%"
