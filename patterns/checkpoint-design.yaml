# Llama 3 70B on 1,024 GPUs, with NVMe and S3: how to save, and how often
pattern: checkpoint
model: llama3-70b
library: dcp
gpus: 8
count: 2
interval: 2s
background_slowdown: 50%    # about what PyTorch has reported; put in your own
tiers:
  - {name: nvme, target: ./iobench-data, survives_node_loss: false, replicas: 1, copy_rate: 10GB/s}
  - {name: object, target: ./iobench-data, every: 2}    # --target replaces this one
job:
  gpus: 1024
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
  price_per_gpu_hour: 2               # put in your own
