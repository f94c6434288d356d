BasePattern:
  pattern: The kind of workload, which is one of those on this page
  name: What reports call the run. In a file, the default is the file's name instead
  description: A sentence for the report
  gpus: The simulated GPUs, over all hosts
  hosts: Use only the first so many hosts of a launch
  processes: The worker processes on each host, where `auto` is one for each core. One GPU spreads over no more of them than it has requests in flight
  target: The storage to test, as [Targets](targets.md) describes. By default it is `./iobench-data`
  seed: It decides orders, sizes and a dataset's bytes, so that a run can be repeated
  verify: How much of each read is checked. `full` checks every byte, `sampled` three words of 8 bytes, and `none` nothing
  page_cache: "`evict` empties the hosts' [page caches](method.md#the-page-cache) before reading, and `keep` does not"
  probes: Whether short [experiments](findings.md#probes) follow a run that stalled or missed a clause on speed
  job: The size and price of your real job, for [MFU, goodput and money](checkpoints.md#the-job)
  require: The conditions that the run must meet, by [metric](metrics.md) and in quotes
Shuffle:
  size_per_gpu: What each GPU writes in a round
  partitions_per_gpu: The partitions that each GPU reads back
  layout: "`indexed` has one file for each writer, which is read in ranges. `file-per-partition` has a file for each block"
  rounds: How often it all happens
  concurrency: The requests that each GPU has in flight
Throughput:
  duration: End after this time, or after `laps` if that comes first. An object that is under way is finished
  warmup: A time before `duration` that is left out of all rates and times. Retries and the network's counters include it
  teams: A list of loads that run at the same time, each on GPUs of its own. A team's keys replace the pattern's, apart from the times
Team:
  gpus: The GPUs of one team
LoadKeys:
  operation: "`read`, `write` or `mixed`. `create`, `stat` and `delete` move no bytes, and report `files.create_rate` and its like"
  mix: The share of each operation. It implies `mixed`
  moves: "`blocks` are parts of files that stay open, and are written in place. `objects` are read, written or replaced whole"
  access: "`sequential` goes in order. `random` takes every block once a lap, in shuffled order. `uniform` takes any block at any time"
  objects: Their number in all. By default there is one for each request in flight, or four in a mix of whole objects
  object_size: A size, or a range such as `1MiB-16MiB`
  request_size: The size of a block, by default 8 MiB. It may be a range, whose sizes are multiples of the smallest. By default objects are read whole, and written in parts of `part_size`
  concurrency: The requests that each GPU has in flight
  laps: The passes over the data. Without `duration`, there is one
  rate: A pace for each GPU, such as `100 MB/s`. A GPU that falls behind catches up
  requests_per_second: The same in requests, such as `500/s`
  durable: "`false` never waits for fsync, and the result says so"
  sharing: Only for blocks, like the keys below. With `split`, the GPUs divide all blocks between them. With `own`, each has objects of its own, by default one. With `same`, each goes through all
  lay_out: With `written`, the files are written before the run and then overwritten. For writes alone, they can also start `reserved` or `empty`, or be made `on-open`
  fsync_every: Call fsync after so many writes of a stream, and not just at the end
  sync_writes: Open the files with O_SYNC
  fresh_bytes: "`false` changes only one word of each page from write to write, as fio does. That costs less CPU"
  buffers: "`malloc` gives buffers like [fio's](performance.md#beside-fio-on-one-job-file), and `pages` gives the same, but aligned"
  bssplit: Request sizes with their percentages, such as `4KiB/70:1MiB/30`, in place of `request_size`
  random_distribution: Makes some blocks popular, as in `zipf:1.2`, `pareto:0.2`, `normal:10` or `zoned:80/10:20/90`. It implies `uniform`
  offset: Where the `object_size` bytes begin in each file
  offset_increment: Each GPU begins this much later than the one before it
  file_service_type: "How a GPU chooses among its files: `roundrobin`, `sequential`, `random`, or a curve such as `zipf:1.2`. With `random:8`, a file gets 8 requests in a row"
  open_files: The most files that a GPU has open. As in fio, it waits for a request whenever its choice falls on another file
  read_back: Read and check all that was written, in a phase of its own
Mix:
  read: The share of reads
  write: The share of writes
  stat: The share of look-ups
  delete: The share of deletes
SizeRange:
  min: The smallest size, where a range is written as a mapping
  max: The largest
  spread: "`even`, or `log` for as many sizes in each doubling"
Consistency:
  gpus: There must be at least two
  rounds: How often each check is made
  duration: No new round begins after this time
  patience: How long to wait for a change to show, also in the checks before the run
StorageLimits:
  operation: "`read` or `write`"
  size_per_gpu: The most that it stores at once. More allows larger requests, and more of them in flight
  duration: About how long it may take. It ends sooner once it has found the limits
SmallFiles:
  files: Their number in all
  file_size: The size of each
  missing_share: The share of all look-ups that ask for names which do not exist
  concurrency: The requests that each GPU has in flight
  files_per_folder: How many files share a folder
  every_gpu_reads_all: Each GPU reads every file, as when all ranks import the same library
Together:
  jobs: The list of up to 16 jobs
  alone: Also run each job by itself, to measure what the others cost it
JobEntry:
  name: It becomes a part of the job's metrics' names, so it has only letters, digits, `-` and `_`
  run: A shipped pattern's name, a file relative to this one, or a pattern written in place
  set: Keys to change in that pattern, as `--set` would
  start: How long after the run's start the job begins
