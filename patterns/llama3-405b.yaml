# Checkpoints of Llama 3 405B: 5.2 TiB from 512 GPUs; fewer GPUs stand for a slice
pattern: checkpoint
model: llama3-405b
count: 3
interval: 5s
job:
  gpu: h100
  gpus: 512
  mfu: 43%
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
