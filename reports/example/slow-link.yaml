# The example report's run. `make example` puts a 60 MB/s link in front of MinIO.
pattern: training-read
gpus: 8
target: minio
dataset: {shards: 64, samples_per_shard: 200, sample_size: 50kB}
request_size: 1MB
batch_size: 20
step_time: 100ms
readers: 2
epochs: 2
checkpoint: {size_per_gpu: 8MB, every: 60, mode: async}
job: {gpu: h100, gpus: 1024, mfu: 45%, mttf: 7.9h, interval: 5min, price_per_gpu_hour: 2.10, currency: USD}
require:
  gpu.utilization: ">= 90%"
