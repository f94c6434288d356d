# Saves go to RAM and drain to the target; ranks the tier choices by goodput
pattern: checkpoint
gpus: 2
size_per_gpu: 128MiB
count: 4
interval: 2s
tiers:
  - {name: ram, target: /dev/shm/iobench-data, survives_node_loss: false}
  - {name: durable, target: ./iobench-data, every: 2}    # --target replaces this one
job:
  gpus: 1024
  failures_per_1000_node_days: 6.5    # reported by Meta; put in your own
  restart: 5min
