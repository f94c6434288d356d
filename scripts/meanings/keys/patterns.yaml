BasePattern:
  pattern: The kind of workload
  name: What reports call the run. In a file, the default is the file's name
  description: A sentence for the report
  gpus: The simulated GPUs, over all hosts
  hosts: Use only this many of the hosts that were started
  processes: The worker processes on each host. `auto` is one for each core. A GPU uses at most one for each request in flight
  target: The [storage to test](targets.md), by default `./iobench-data`
  seed: Decides orders, sizes and a dataset's bytes, so that a run can be repeated
  verify: How much of each read is checked. `full` checks every byte, `sampled` three words of 8 bytes, and `none` nothing
  page_cache: "`evict` drops the test's files from the hosts' [page caches](../method/measuring.md) before reading, and `keep` does not"
  probes: Whether short [experiments](../method/diagnosis.md) follow a run that stalled or missed a clause on speed
  job: The size and price of [your real job](job.md), for MFU, goodput and cost
  require: "The clauses that the run must meet. Each is a [metric](metrics.md) and a quoted condition, such as `gpu.utilization: \">= 90%\"`"
Shuffle:
  size_per_gpu: What each GPU writes in a round
  partitions_per_gpu: The partitions that each GPU reads back
  layout: "`indexed` has one file for each writer, which is read in ranges. `file-per-partition` has a file for each block"
  rounds: The number of exchanges
  concurrency: The requests that each GPU has in flight
Throughput:
  duration: End after this time, or after `laps` if that comes first. An object in progress is finished
  warmup: A time before `duration` that is left out of all rates and times. Retries and the network's counters include it
  teams: A list of up to 256 loads that run at once, each on its own GPUs. A team may override the keys from `operation` down
Team:
  gpus: The GPUs of one team
LoadKeys:
  operation: "`read`, `write`, `mixed`, or one of the metadata operations `create`, `stat` and `delete`"
  mix: The share of each operation. It implies `mixed`
  moves: "`blocks` are parts of files that stay open, and are written in place. `objects` are read, written or replaced whole"
  access: "`sequential` goes in order. `random` takes every block once a lap, in shuffled order. `uniform` takes any block at any time"
  objects: The total number of objects. By default there is one for each request in flight, or four in a mix of whole objects
  object_size: A size, or a range such as `1MiB-16MiB`
  request_size: The size of a block, by default 8 MiB. It may be a range, whose sizes are multiples of the smallest. By default objects are read whole, and written in parts of `part_size`
  concurrency: The requests that each GPU has in flight
  laps: The passes over the data. Without `duration`, there is one
  rate: A rate limit for each GPU, such as `100 MB/s`. A GPU that falls behind catches up
  requests_per_second: The same in requests, such as `500/s`
  durable: "`false` never waits for fsync, and the result says so"
  sharing: This key and the following, down to `read_back`, apply only to blocks. `split` divides all blocks among the GPUs. `own` gives each GPU its own objects, by default one. `same` makes each GPU go through all blocks
  lay_out: With `written`, the files are written before the run. For a load that only writes, they can instead start `reserved` or `empty`, or be made `on-open`
  fsync_every: Call fsync after this many writes of a stream, and not just at the end
  sync_writes: Open the files with O_SYNC
  fresh_bytes: "`false` saves CPU by changing only one word of each page between writes, as fio does"
  buffers: "`malloc` allocates buffers as fio does, and `pages` also aligns them"
  bssplit: Request sizes with their percentages, such as `4KiB/70:1MiB/30`, in place of `request_size`
  random_distribution: Makes some blocks popular, as in `zipf:1.2`, `pareto:0.2`, `normal:10` or `zoned:80/10:20/90`. It implies `uniform`
  offset: Where the `object_size` bytes begin in each file
  offset_increment: Each GPU's offset is this much greater than the previous GPU's
  file_service_type: "How a GPU chooses among its files: `roundrobin`, `sequential`, `random`, or a curve such as `zipf:1.2`. With `random:8`, a file gets 8 requests in a row"
  open_files: The most files that a GPU keeps open. As in fio, a low limit also lowers the requests in flight
  read_back: Read and check all that was written, in a phase of its own
Mix:
  read: The share of reads
  write: The share of writes
  stat: The share of look-ups
  delete: The share of deletes
SizeRange:
  min: The smallest size, where a range is written as a mapping
  max: The largest size
  spread: "`even`, or `log` for equally many objects in each doubling of size"
Consistency:
  gpus: There must be at least two
  rounds: How often each check is made
  duration: No new round begins after this time
  patience: How long to wait for a change to show, also in the checks before the run
StorageLimits:
  operation: "`read` or `write`"
  size_per_gpu: The most data that it stores at once. More allows larger requests, and more of them in flight
  duration: About how long it may take. It ends sooner once it has found the limits
SmallFiles:
  files: The total number of files
  file_size: The size of each file
  missing_share: The share of all look-ups that ask for names which do not exist
  concurrency: The requests that each GPU has in flight
  files_per_folder: How many files share a folder
  every_gpu_reads_all: Each GPU reads every file, as when all ranks import the same library
Together:
  jobs: The list of up to 16 jobs
  alone: Also run each job by itself afterwards. Without this, the loss is known only for a training job without checkpoints
JobEntry:
  name: The job's name, made of letters, digits, `-` and `_`
  run: A shipped pattern's name, a file relative to this one, or a pattern written in place
  set: Keys to change in the job's pattern, as `--set` would
  start: How long after the run's start the job begins
