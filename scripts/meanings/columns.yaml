# By Parquet table, what each column holds.
timeline:
  series: "Bytes are under `OPERATION/ACTIVITY/PLACE`, such as `read/load/target`. Seconds are under `data_stall` (one GPU waited), `waiting` (all GPUs waited), `retrying` and `evicting`"
  gpu: The GPU's rank. `waiting` and `evicting` stand under rank 0
  start: Seconds since the run began
  seconds: The bin's width
  value: The bin's bytes or seconds. A request's bytes are spread over its duration
histograms:
  operation: "`read`, `write`, `open`, `stat`, `miss`, `list`, `delete` or `commit`. Reads through a node-local cache also count under `cache-hit` or `cache-miss`"
  activity: The phase, such as `load`, `save` or `restore`
  place: "`target`, or a tier's name"
  gpu: The GPU's rank
  measure: "`latency` or `first_byte`"
  seconds: The bin's time, to within 1%
  count: The requests in the bin
requests:
  kept_as: "`sample` (up to 2,000 random requests), `slowest` (100) or `error` (the first 100). A request can appear twice"
  operation: As above
  activity: As above
  place: As above
  gpu: The GPU's rank
  key: The object's name
  offset: The position in the object
  bytes: The bytes moved
  start: Seconds since the run began
  latency: Seconds, with retries
  error: Why it failed, or empty
  first_read: Whether it was the process's first read of the object. It is null where that is not known, as beyond 20,000 objects
  connect_time: The seconds spent opening a new connection, or 0
