# Flat-out 8 MiB reads for 30 s, as in a vendor's fio or warp figure
pattern: throughput
operation: read
object_size: 256MiB
request_size: 8MiB
concurrency: 8
duration: 30s
