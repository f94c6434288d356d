# Shaped like `import torch` on each GPU: 2,339 look-ups, 922 of which miss
pattern: small-files
gpus: 8
files: 1417
file_size: 16KiB
missing_share: 39.42%
files_per_folder: 20
every_gpu_reads_all: true
concurrency: 1
