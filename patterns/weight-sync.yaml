# Reinforcement learning: 8 trainers hand the 15 GiB of Llama 3 8B to 8 servers, three times
pattern: weight-sync
model: llama3-8b
trainers: 8
servers: 8
count: 3
interval: 30s
