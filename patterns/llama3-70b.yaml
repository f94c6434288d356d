# Checkpoints of Llama 3 70B: 911 GiB from 64 GPUs; fewer GPUs stand for a slice
pattern: checkpoint
model: llama3-70b
count: 3
interval: 5s
job:
  gpu: h100
  gpus: 64
  mfu: 43%
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
