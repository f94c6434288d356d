JobSpec:
  gpus: The real job's GPUs. By default they are those of the model, or else those of the run. If they are more, results give the figures [both if the storage grows with the job and if it does not](money.md#a-job-that-is-larger-than-the-trial)
  price_per_gpu_hour: It gives the [cost of lost GPU time](money.md#lost-gpu-time)
  currency: A code such as `USD`
  failures_per_1000_node_days: Goodput needs this or `mttf`. The shipped patterns have 6.5, a figure from Meta, which stops a job of 1,024 GPUs every 29 hours
  gpus_per_node: It turns GPUs into nodes, for that rate, for the copies to `replicas` and for [cold starts](serving.md#nodes-share-nothing)
  mttf: The whole job's mean time to failure. Published figures for 1,024 GPUs run from 8 to 88 hours
  restart: The time from a failure until the restore begins
  node_loss_share: The share of failures that lose a node's local copies
  interval: The compute time between saves. By default it is the best one
  mfu: The job's MFU with perfect storage
  tokens_per_step: Derive the MFU from this, `model` and `gpu` instead. One over 100% is refused
  model: The job's [model](models.md), by default the one that the pattern saves
  gpu: The kind of GPU, from the next table
  peak_tflops: The peak speed of a GPU that is not in that table
  sequence_length: The tokens of one sequence
  step_time: The real job's step time, if it is not the pattern's
  dataset_size: The size of the real dataset, for the capacity and the bill. By default it is the pattern's
  goal: What [the job's needs](money.md#what-the-job-needs) are worked out for
Goal:
  utilization: The goal for reads, which counts only the waits for data. By default it is the floor in the pattern's `require`, or 95%
  goodput: The goal for saves, which counts saves, lost work and restarts. By default it is the floor in `require`, or 94%. It needs a failure rate
  restore_ratio: How many times as fast as a save a restore is
  local_rate: What a node-local tier gives each GPU, by default as much as shared storage. Such a tier is not in the totals
  load_time: The goal for a [cold start](serving.md#what-a-cold-start-needs). By default it is the limit on `model_load.time` in `require`
  read_ahead: What a page fault fetches, for a loader that [maps its files](memory-maps.md). It has no option
Prices:
  currency: A code such as `USD`
  date: When the prices were noted. The report repeats it
  source: Where they were noted
  per_gb_month: For space. A GB is 2³⁰ bytes, and a month is 730 hours
  per_1000_gets: For reads
  per_1000_puts: For writes. Each part of an upload is a PUT, and so are its start and its end
  per_1000_heads: For look-ups, by default as for reads
  per_1000_lists: For listings, by default as for writes
  per_1000_deletes: For deletes
  per_gb_read: For the bytes that are read
  per_gb_written: For the bytes that are written
