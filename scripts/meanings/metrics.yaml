# By table, the meaning of each metric. A key lists names, in which * stands for any text.
gpus:
  gpu.utilization: The share of time in which the GPUs computed, from the first step to the end of the last step or save
  gpu.data_stall: The share of time in which a GPU waited for its own batch
  gpu.peer_wait: The share of time in which a GPU waited for another GPU's batch
  gpu.checkpoint_stall: The share of time that saves took from training, `background_slowdown` included. These four shares add up to 1
  steps: The steps of each GPU
  elapsed: The length of the measurement
  dataset.bytes: The dataset's size
  dataset.samples: The dataset's samples
  read.demand_per_gpu: The bytes fetched for a batch, divided by the step time
  loader.first_batch_time: The longest wait for an epoch's first batch
  code.utilization: The utilization of the GPUs that ran [your own loader](own-code.md)
  code.cpu_time: The CPU time of your code's processes
  imitation.error: The imitated loader's utilization minus your own loader's, both without saves
  read.amplification: The bytes that a `library` fetches for each byte used
  mlperf.au: MLPerf's accelerator utilization, which leaves out saves and each epoch's first wait
  mlperf.size_rule_met: 1 if an epoch has 500 steps and the dataset is five times the hosts' RAM, or else 0
  phase.NAME.time: The mean time of a plugin's named phase
requests:
  read.bytes write.bytes: The bytes moved. In `training-read`, the read metrics count only the loader
  read.requests write.requests: The requests that succeeded. Each part of an upload is one
  read.throughput write.throughput: All GPUs' bytes, divided by the time of the phases that moved them
  "*.throughput_per_gpu": The throughput, divided by the number of GPUs
  "*.throughput_worst_gpu": The slowest GPU's rate, without its waits for the others. It is 0 if a GPU had nothing to move
  "*.throughput_decay": How far the rate fell from the run's first quarter to its last third
  read.requests_per_second write.requests_per_second: The rate of requests
  read.latency_* write.latency_*: The time from a request's first attempt to its last byte
  "*.first_byte_*": The time until the successful answer began. Except for reads from an object store, this equals the latency
  open.requests stat.requests miss.requests list.requests delete.requests commit.requests: The other operations. A miss is a look-up that finds nothing. A commit is an fsync, a rename, a marker, or an upload's start or end
  open.latency_* stat.latency_* miss.latency_* list.latency_* delete.latency_* commit.latency_*: The latencies of the other operations. An open also counts in its read's latency
  read.fetched_bytes: The bytes that the storage sent for memory maps
  read.page_faults: The page faults that began a fetch
  read.read_ahead: What one page fault fetches
  requests.retries: The attempts that were sent again
  requests.throttled: The retries after a 429 or 503
  requests.errors: The requests that failed for good
caches:
  cache.hit_ratio: The share of the bytes read that the node-local cache served. Totals include restores, but an epoch's figures do not
  cache.origin_bytes: The bytes fetched from the storage behind the cache
  cache.*_requests: The cache's hits and misses
  cache.*_latency_*: The latencies of hits and misses
  page_cache.resident_share: The share of the data that was in the hosts' RAM when reading began
saves:
  checkpoint.bytes*: The size of one checkpoint, and of its smallest and largest shard
  checkpoint.count: The checkpoints saved
  checkpoint.blocked_time: How long training stood still for a save
  checkpoint.durable_time: The time until a save was committed on the first tier
  checkpoint.loader_stall: The share of GPU time lost to extra waits for data around saves
  restore.time: The time of a restore from the first tier
  restore.bytes: The bytes restored from all tiers
  restore.read_amplification tier.PLACE.read_amplification: The bytes that restores fetched for each byte needed
  checkpoint.full_size_* restore.full_size_time: The times for the whole job, where the run was smaller
  tier.PLACE.durable_time: The time from a save's start until it was committed on this tier
  tier.PLACE.write_time tier.PLACE.restore_time: The time of one restore from this tier, or of one save or drain to it, without any wait beforehand
  tier.PLACE.*_throughput: The rates of this tier's writes and restores
  tier.PLACE.*_bytes: All bytes written to this tier, and read from it
  tier.PLACE.copy_time: The time of the copy to this tier's replicas
inference:
  kv.requests: The inference requests served
  kv.request_rate: The rate at which requests arrived
  kv.chunk_bytes: The size of one chunk, before `scale`
  kv.prefill_speed: The prompt tokens that one GPU is assumed to compute
  kv.chunks: The chunks of all prompts
  kv.hit_chunks kv.ram_hit_chunks kv.storage_hit_chunks: The chunks found in the cache, in all and by tier
  kv.late_chunks: The chunks computed again because they were not yet stored
  kv.hit_ratio: The share of all chunks that were hits
  kv.ttft_*: The time to first token, which is the queueing, the measured fetch and the assumed compute
  kv.recompute_ttft_*: The time to first token without the cache
  kv.queue_time: A request's mean wait for its turn
  kv.fetch_rate: The bytes fetched from the storage, divided by the time that GPUs waited for them
  kv.break_even_bandwidth: The fetch rate that is only as quick as recomputing
  kv.gpu_time_saved: The share of GPU time for prompts that the cache saves. It can be negative
  kv.max_request_rate kv.recompute_max_request_rate: The request rate that fills the GPUs, with the cache and without
sharing:
  interference.slowdown: Under `jobs.NAME`, the share of its speed that the job lost. It is 0 where chance may explain the loss
  interference.NAME.slowdown: The part of the loss that the named job caused
others:
  storage.latency: In `limits`, the median time of a lone 4 KiB request
  storage.stream_rate: The rate of one large request, without its initial wait
  storage.bandwidth: The highest rate of many large requests
  storage.request_rate: The highest rate of many 4 KiB requests
  model.parameters model.active_parameters: The model's parameters, in all and for one token
  sync.time: In `weight-sync`, the time from a publish's start until every server has the weights
  sync.*_time: The three stages of `sync.time`
  model_load.time: The time until the slowest GPU has its weights
  model_load.full_size_time: The load time at full size, where the run had a `scale`
  shuffle.*: One round of `shuffle`, its writes and its reads
  files.create_time files.stat_time files.read_time files.list_time files.delete_time: The time of each phase of `small-files`
  files.load_time: The look-ups and the reads together
  files.*_rate: The rate of operations in each phase
  queue.depth: In `throughput`, a GPU's mean number of requests in flight
  warmup.bytes: The bytes of a warm-up, which no other metric counts
  warmup.requests: The requests of a warm-up
  consistency.violations consistency.checks: The checks that failed, and all checks made
  consistency.not_offered: The kinds of check that the storage does not offer
  consistency.visibility_max: The longest time until another GPU saw an acknowledged change, or gave up looking. It is 0 if every first look saw the change
  explain.*_throughput: The rates of the first and the last step of `iobench explain`
  explain.share: The job's rate, divided by the recipe's
  profile.step_time: In a [profile](profiler.md), a step's mean compute time
  profile.sampling_error: How far the utilization of a job that was already running may be off, with 95% confidence
  profile.mapped_bytes: The part of `read.bytes` that memory maps read
  profile.fault_time: The time in page faults, summed over all threads
  profile.coverage: The share of the job's traffic that is known by file or object
job:
  job.mfu: The job's MFU with perfect storage, multiplied by its utilization (`costs.scaled.utilization`)
  job.goodput: The share of time that goes into work which no failure takes back
  job.interval: The compute time between saves at which the goodput holds
  job.lost_cost_per_day: The price of the GPU time in stalls, saves, lost work and restarts
  job.storage_cost_per_day: The price of the stalls and saves alone
  job.utilization_unscaled: The utilization of a job that is larger than the trial, if the storage does not grow. It needs probes
  job.lost_cost_per_day_unscaled: The larger job's lost cost on the same storage
  job.storage_bill_per_day: What the storage itself charges
needs:
  need.read_throughput: The lowest bandwidth at which the loader or a cold start meets its goal
  need.write_throughput: The lowest rate during a save that meets the goal for goodput
  need.restore_throughput: The rate during a restore, which is the rate of a save multiplied by `restore_ratio`
  need.requests_per_second: The peak rate of reads and writes, without look-ups and commits
  need.capacity: The dataset, the checkpoints that are kept, and one more being written
client:
  client.cpu_time: The CPU time of iobench's workers
  client.peak_memory: The largest worker's memory
  client.loop_lag_p99: How late the workers' event loops ran
  client.paused_share: The GPU time that waited for data because of such pauses. The job's figures leave it out
  client.paused_time: The time in which one of iobench's processes stood still, in pauses of 0.1 s or more
  plan.memory: The memory of all processes on one host, without probes
  plan.space: The space that the run takes on the storage
  plan.space_with_versions: The space if buckets keep old versions until the clean-up
  plan.retained_bytes: With `--inspect`, what stays in the stores after the clean-up
  plan.hosts: After `iobench check`, how many such hosts can send the load
  plan.time: The least time that the measurement takes
