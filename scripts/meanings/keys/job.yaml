JobSpec:
  gpus: The real job's GPUs, by default those of the model or else of the run
  price_per_gpu_hour: The price of [lost GPU time](#lost-gpu-time)
  currency: By default that of the target's prices, or else `USD`. iobench never converts between currencies
  failures_per_1000_node_days: The failure rate. Goodput needs this or `mttf`. The shipped patterns have 6.5, a figure from Meta
  gpus_per_node: The GPUs of one node
  mttf: The whole job's mean time to failure. Published figures for 1,024 GPUs run from 8 to 88 hours
  restart: The time from a failure until the restore begins
  node_loss_share: The share of failures that lose a node's local copies
  interval: The compute time between saves. By default it is the best one, or without a failure rate the run's own
  mfu: The job's MFU with perfect storage
  tokens_per_step: Derive the MFU from this, `model` and `gpu` instead. An MFU over 100% is refused
  model: The job's [model](models.md), by default the one that the pattern saves
  gpu: "The kind of GPU: `a100`, `h100`, `h200`, `b200`, `gb200`, `gb300` or `mi300x`"
  peak_tflops: The peak dense BF16 speed of any other kind
  sequence_length: The tokens of one sequence
  step_time: The real step time, by default the pattern's
  dataset_size: The real dataset's size, by default the pattern's
  goal: The goals for [the job's needs](#what-the-job-needs)
Goal:
  utilization: The goal for reads, by default the limit in `require`, or 95%
  goodput: The goal for saves, by default the limit in `require`, or 94%. It needs a failure rate
  restore_ratio: A restore's rate divided by a save's
  local_rate: What a node-local tier gives each GPU, by default as much as shared storage
  load_time: The goal for a cold start, by default the limit on `model_load.time`
  read_ahead: What a page fault fetches, for a loader that maps its files
Prices:
  currency: A code such as `USD`
  date: When the prices were noted
  source: Where they were noted
  per_gb_month: For space. A GB is 2³⁰ bytes, and a month is 730 hours
  per_1000_gets: For reads
  per_1000_puts: For writes, including an upload's start, parts and end
  per_1000_heads: For look-ups, by default as for reads
  per_1000_lists: For listings, by default as for writes
  per_1000_deletes: For deletes
  per_gb_read: For bytes read
  per_gb_written: For bytes written
