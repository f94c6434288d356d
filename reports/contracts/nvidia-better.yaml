# NVIDIA's "better" for a DGX H100 SuperPOD: 40/20 GB/s per 256 GPUs, 8/4 for one node
contract: NVIDIA SuperPOD storage, better
gpus: 256
repeats: 3
x-flat-out: &flat-out {pattern: throughput, object_size: 1GiB, request_size: 16MiB, duration: 60s}
tests:
  - name: All nodes read
    run: {<<: *flat-out, operation: read}
    require: {read.throughput_per_gpu: ">= 156.25 MB/s"}
  - name: All nodes write
    run: {<<: *flat-out, operation: write}
    require: {write.throughput_per_gpu: ">= 78.125 MB/s"}
  - name: One node reads
    run: {<<: *flat-out, operation: read, concurrency: 16}
    set: {hosts: 1, gpus: 8}
    require: {read.throughput: ">= 8 GB/s"}
  - name: One node writes
    run: {<<: *flat-out, operation: write, concurrency: 16}
    set: {hosts: 1, gpus: 8}
    require: {write.throughput: ">= 4 GB/s"}
