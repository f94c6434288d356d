# All-to-all shuffle: each GPU writes 256 MiB, then reads its partitions from every other
pattern: shuffle
gpus: 8
size_per_gpu: 256MiB
partitions_per_gpu: 4
layout: indexed
rounds: 2
