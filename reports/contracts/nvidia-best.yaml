# NVIDIA's "best" for a DGX H100 SuperPOD: 125/62 GB/s per 256 GPUs, 40/20 for one node
contract: NVIDIA SuperPOD storage, best
gpus: 256
repeats: 3
x-flat-out: &flat-out {pattern: throughput, object_size: 1GiB, request_size: 16MiB, duration: 60s}
tests:
  - name: All nodes read
    run: {<<: *flat-out, operation: read}
    require: {read.throughput_per_gpu: ">= 488.28125 MB/s"}
  - name: All nodes write
    run: {<<: *flat-out, operation: write}
    require: {write.throughput_per_gpu: ">= 242.1875 MB/s"}
  - name: One node reads
    run: {<<: *flat-out, operation: read, concurrency: 16}
    set: {hosts: 1, gpus: 8}
    require: {read.throughput: ">= 40 GB/s"}
  - name: One node writes
    run: {<<: *flat-out, operation: write, concurrency: 16}
    set: {hosts: 1, gpus: 8}
    require: {write.throughput: ">= 20 GB/s"}
