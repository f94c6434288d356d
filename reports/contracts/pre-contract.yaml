# A one-hour trial before signing: reads, checkpoints, both at once, small files, consistency and a soak
# The limits are a starting point. Copy this file, and put in what your job needs.
contract: Pre-contract storage trial
gpus: 8
repeats: 1
# Each GPU needs 524 MB/s. The dataset gives 8 GPUs 640 steps an epoch; for more GPUs, add shards.
x-loader: &loader
  pattern: training-read
  dataset: {shards: 512, samples_per_shard: 1000, sample_size: 1MiB}
  request_size: 16MiB
  batch_size: 100
  step_time: 200ms
  readers: 8
tests:
  - name: Reads past the provider's cache
    description: One pass over a dataset, with any cache in front of the store told to stand aside.
    run: {<<: *loader, epochs: 1}
    set: {target.provider_cache: bypass}
    require:
      cold.gpu.utilization: ">= 90%"
  - name: Cold and warm reads
    description: The first pass over a dataset fills any cache, and the passes after it are judged.
    run: {<<: *loader, epochs: 3}
    set: {target.provider_cache: true}
    require:
      warm.gpu.utilization: ">= 95%"
      requests.errors: "<= 0"
  - name: Saving while reading
    description: Background saves must not starve the loader.
    run:
      <<: *loader
      duration: 8min
      checkpoint: {size_per_gpu: 4GiB, every: 300, mode: async, restore: false}
    require:
      gpu.utilization: ">= 90%"
      checkpoint.durable_time: "<= 60s"
  - name: Soak
    description: Fifteen minutes flat out, to outlast burst credits.
    run: {<<: *loader, step_time: 0, duration: 15min}
    require:
      read.throughput_per_gpu: ">= 500 MB/s"
      read.throughput_decay: "<= 10%"
      read.latency_p99: "<= 2s"
  - name: Durable checkpoint and restore
    description: Each GPU saves its share of Llama 3 70B, and reads back another's.
    run: {pattern: checkpoint, size_per_gpu: 14.24GiB, count: 5, interval: 60s}
    require:
      checkpoint.durable_time: "<= 60s"
      restore.time: "<= 60s"
  - name: Small files
    description: Every GPU looks up and reads what `import torch` does.
    run: import-torch
    require:
      files.load_time: "<= 10s"
  - name: Consistency
    description: What one GPU writes, overwrites or deletes, a GPU on another host sees at once.
    run: consistency
    require:
      consistency.violations: "<= 0"
