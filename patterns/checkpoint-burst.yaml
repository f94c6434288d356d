# Eight GPUs stop, write 1 GiB each, and go on; then a cold restore
pattern: checkpoint
gpus: 8
size_per_gpu: 1GiB
count: 3
interval: 5s
keep: 2
