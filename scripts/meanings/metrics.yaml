# By table, the meaning of each metric. A key lists names, in which * stands for any text.
gpus:
  gpu.utilization: The time that the GPUs computed, over the time from the first step's start to the last step's end. A save after the last step is included
  gpu.data_stall: The time that a GPU waited for its own batch
  gpu.peer_wait: The time that a GPU had its batch, and waited for another GPU's
  gpu.checkpoint_stall: The time that saves took from training, with what steps lose to `background_slowdown`. These four shares add up to 1
  steps: The steps that each GPU made
  elapsed: How long the measurement took
  dataset.*: The size of the dataset
  read.demand_per_gpu: The bytes that the loader fetches for a batch, over the step time
  loader.first_batch_time: From the start of an epoch until the slowest GPU has its first batch. With several epochs, it is the longest
  code.utilization: That of the GPUs that ran [your own loader](your-code.md)
  code.cpu_time: What all of your code's processes used, while they were measured
  imitation.error: With `code` and `library`, the imitation's utilization less your loader's, both without saves
  read.amplification: With a `library`, the bytes that it fetches for each byte that a GPU uses
  mlperf.au: MLPerf's accelerator utilization, which leaves out saves and each epoch's first wait
  mlperf.size_rule_met: 1 if an epoch has 500 steps and the dataset is five times the hosts' RAM, and otherwise 0
  phase.NAME.time: The mean time of a plugin's named phase, from the first GPU's start to the slowest one's end
requests:
  read.bytes write.bytes: The bytes of the requests that succeeded. In `training-read`, the read metrics are the loader's alone
  read.requests write.requests: The requests that succeeded. A write request is a small object, or one part of a large one
  read.throughput write.throughput: All GPUs' bytes, over [the time of the phases that moved them](method.md#rates-and-latencies)
  "*.throughput_per_gpu": The same, divided by the number of GPUs
  "*.throughput_worst_gpu": The slowest GPU's rate, without the time in which it was done and waited for the others. It is 0 if a GPU had nothing to move, as under `layout` `rank-zero`
  "*.throughput_decay": How far the rate of the run's last third lies below that of its first quarter
  read.requests_per_second write.requests_per_second: The requests, over the same time as the throughput
  read.latency_* write.latency_*: From a request's first attempt to its last byte, with any retries
  "*.first_byte_*": Until the answer that succeeded began. Only a read from S3 has a first byte before its last, so elsewhere this is the latency
  open.requests stat.requests miss.requests list.requests delete.requests commit.requests: The other operations. An open is also a part of its read's latency. A miss is a look-up that finds nothing. A commit is an fsync, a rename, a marker, or the start or end of an upload
  open.latency_* stat.latency_* miss.latency_* list.latency_* delete.latency_* commit.latency_*: How long those took
  read.fetched_bytes: With a [memory map](memory-maps.md), the bytes that the storage had to send
  read.page_faults: There, the page faults that began a fetch
  read.read_ahead: There, what one fault fetches on the mount
  requests.retries: The attempts that were sent again
  requests.throttled: Those of them that the store had refused with 429 or 503
  requests.errors: The requests that failed for good
caches:
  cache.hit_ratio: The share of the bytes read that did not have to come from behind the node-local cache. The totals include restores, and an epoch's figures are its loader's
  cache.origin_bytes: The bytes that did come from behind it
  cache.*_requests: The requests that the cache answered at once, and those that waited for the storage behind it
  cache.*_latency_*: How long each kind took
  page_cache.resident_share: The share of the data that was in the hosts' RAM when reading began
saves:
  checkpoint.bytes*: The size of one checkpoint, and of its smallest and its largest shard
  checkpoint.count: How many were saved
  checkpoint.blocked_time: How long training stood still for a save. Like the other times, it is a mean over the saves, each timed to the slowest GPU
  checkpoint.durable_time: From the start of a save until it was committed on the first tier
  checkpoint.loader_stall: The GPU time that the loader lost to saves, as extra waits for data around them
  restore.time: How long the restore from the first tier took
  restore.bytes: The bytes of the restores from all tiers
  restore.read_amplification tier.PLACE.read_amplification: The bytes that restores fetched, over those that the GPUs needed
  checkpoint.full_size_* restore.full_size_time: The same times for the whole job, where the run was [smaller](checkpoints.md#a-smaller-trial) or a library would plan for more ranks
  tier.PLACE.durable_time: From the start of a save until it was committed on this tier
  tier.PLACE.write_time tier.PLACE.restore_time: One save, drain or restore on this tier, without any wait before it
  tier.PLACE.*_throughput: The rates of those
  tier.PLACE.*_bytes: All that was written to this tier, and read from it
  tier.PLACE.copy_time: The copy to the tier's [replicas](checkpoints.md#replicas)
inference:
  kv.requests: The requests that were served
  kv.request_rate: The rate at which they arrived
  kv.chunk_bytes: The size of one chunk, before `scale`
  kv.prefill_speed: The tokens of a prompt that one GPU is taken to compute
  kv.chunks: The chunks of all prompts
  kv.hit_chunks: Those that did not have to be computed
  kv.ram_hit_chunks kv.storage_hit_chunks: The hits, by the tier that gave them
  kv.late_chunks: The chunks that were computed again because an earlier request had not yet stored them
  kv.hit_ratio: The hits, over all chunks
  kv.ttft_*: The time to first token, which is the wait in the queue, the measured fetch, and the assumed compute for the rest of the prompt
  kv.recompute_ttft_*: The same for the same arrivals, if every prompt were computed whole
  kv.queue_time: The mean wait of a request for its turn
  kv.fetch_rate: The bytes of the storage's hits, over the time that GPUs waited for them
  kv.break_even_bandwidth: The fetch rate at which a GPU gains nothing over recomputing
  kv.gpu_time_saved: The share of the GPU time for prompts that the cache saves. It is below 0 where the cache costs time
  kv.max_request_rate kv.recompute_max_request_rate: The rate of requests at which the GPUs would be full, with the cache and without it
sharing:
  interference.slowdown: Under `jobs.NAME`, the share of its speed that the job lost. It is 0 where chance may explain the difference, and absent where it is not known
  interference.NAME.slowdown: The part of that loss which is charged to the other job of this name
others:
  storage.latency: In `limits`, the median time of a 4 KiB request that is alone
  storage.stream_rate: The rate of one large request, once that wait is over
  storage.bandwidth: The most bytes, as more and more large requests are put in flight
  storage.request_rate: The most requests, as more and more 4 KiB requests are put in flight
  model.parameters model.active_parameters: Those of the [model](models.md), and those that one token passes through
  sync.time: In `weight-sync`, from the start of a publish until the last server has the weights
  sync.*_time: Its [three legs](serving.md#weight-sync)
  model_load.time: Until the slowest GPU has its weights
  model_load.full_size_time: The same at full size, where the run had a `scale`
  shuffle.*: One round, its writes and its reads, each until the slowest GPU is done
  files.create_time files.stat_time files.read_time files.list_time files.delete_time: Each phase of `small-files`
  files.load_time: The look-ups and the reads together
  files.*_rate: The operations of each phase, over its time
  queue.depth: In `throughput`, the requests that a GPU really had in flight, on average
  warmup.*: The reads and writes of a warm-up, which no other metric counts
  consistency.violations: The checks that failed
  consistency.checks: All checks that were made
  consistency.not_offered: The kinds of check that the storage does not offer
  consistency.visibility_max: The longest time from an acknowledged change until another GPU saw it. It is 0 if every first look did. For a change that never showed, it is the time for which the GPU looked
  explain.*_throughput: The first and the last rung of [`iobench explain`](recipes.md#why-the-job-gets-less)
  explain.share: The last of those, over the first
  profile.step_time: In a [profile](profiling.md#steps-and-stalls), the mean seconds that a step computes, without its waits
  profile.sampling_error: For [a running job](profiling.md#a-job-that-is-already-running), how far its utilization may be off by chance, in 95% of cases
  profile.mapped_bytes: The part of `read.bytes` that [memory maps](profiling.md#memory-maps) read
  profile.fault_time: The time in their page faults, summed over all threads
  profile.coverage: In a [profile](profiling.md#traffic-at-the-sockets), the share of the job's traffic that is known by file or object
job:
  job.mfu: The job's MFU with perfect storage, times its utilization, which is `costs.scaled.utilization`
  job.goodput: The share of time that goes into work which no failure takes back
  job.interval: The compute time between saves at which that holds
  job.storage_cost_per_day: The part of `job.lost_cost_per_day` that goes into stalls and saves
  job.lost_cost_per_day: The price of all GPU time that [ends in no kept work](money.md#lost-gpu-time), with lost work and restarts
  job.*_unscaled: The figures of a [larger job](money.md#a-job-that-is-larger-than-the-trial), on the storage as it is. They are absent unless probes have shown what it gives that job
  job.storage_bill_per_day: What [the storage itself](money.md#the-storages-bill) charges
needs:
  need.read_throughput: The narrowest link on which the job's loader reaches the goal for utilization. That is its mean rate, or more if it [reads in bursts](money.md#a-loader-that-reads-in-bursts). For a cold start, it is what the job's nodes fetch, over the goal for its time
  need.write_throughput: The lowest rate during a save at which the [goodput model](checkpoints.md#the-goodput-model) reaches the goal, at the best interval or at `job.interval`
  need.restore_throughput: The rate during a restore. It equals that of a save, unless you give a `restore_ratio`
  need.requests_per_second: The most at any time, be it of the reads with any saves beside them, of a save, or of a restore. Look-ups and commits are not counted
  need.capacity: The dataset, which is `job.dataset_size` or else the pattern's, the checkpoints that are kept, and one more that is being written
client:
  client.cpu_time: The CPU time of all of iobench's workers
  client.peak_memory: The memory of the largest worker
  client.loop_lag_p99: How late the workers' event loops ran
  client.paused_time: The time in which one of iobench's processes did not run. Pauses under 0.1 s are not seen, and a run without pauses has no such metric
  plan.space plan.memory: Only in `iobench plan`, as estimates. [The memory](performance.md#planned-memory) is that of all processes on one host, without probes
  plan.space_with_versions: Only in `iobench plan`, where it is more than `plan.space`. The space if the buckets keep what is replaced or deleted until the clean-up. With `--inspect` the stores are asked, and `plan.space` has it where they do
  plan.retained_bytes: Only in `iobench plan --inspect`. What stays in the stores after the clean-up, without probes
  plan.hosts: Only in `iobench plan`, after an `iobench check`. [How many such hosts](targets.md#can-my-hosts-load-the-storage) can send the load
  plan.time: Only in `iobench plan`. The least time that the measurement takes
