# Checkpoints of Llama 3 1T: 15 TiB from 1,024 GPUs; fewer GPUs stand for a slice
pattern: checkpoint
model: llama3-1t
count: 3
interval: 5s
job:
  gpu: h100
  gpus: 1024
  mfu: 43%
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
