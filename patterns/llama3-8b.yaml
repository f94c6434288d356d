# Checkpoints of Llama 3 8B: 105 GiB from 8 GPUs; fewer GPUs stand for a slice
pattern: checkpoint
model: llama3-8b
count: 3
interval: 5s
job:
  gpu: h100
  gpus: 8
  mfu: 43%
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
