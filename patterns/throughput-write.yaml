# Flat-out durable writes of 256 MiB objects for 30 s
pattern: throughput
operation: write
object_size: 256MiB
concurrency: 8
duration: 30s
