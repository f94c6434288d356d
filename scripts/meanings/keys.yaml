# By the class that declares them, what each key of a user's file means.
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
TrainingReadKeys:
  dataset: What the GPUs read. Its keys follow below
  library: The [loader library](libraries.md) whose requests are sent
  code: Run [your own loader](your-code.md). `dataset` is then optional
  order: "`shuffled-shards` and `sequential` read through whole shards. `random-samples` sends one ranged read for each sample"
  request_size: The size of one read through a shard. A library decides this itself
  batch_size: The samples that each GPU takes for a step
  step_time: How long a step computes. With 0, the GPUs read as fast as they can
  step_time_stdev: How much that time varies. All GPUs draw the same time for a step
  decode_time: A reader's [CPU time for each sample](libraries.md#decoding)
  readers: The loader's workers for each GPU. Each builds whole batches, with one request at a time
  prefetch: The batches that each reader may be ahead
  epochs: The passes over the dataset, by default one. The loader starts anew for each, and the wait for that counts as a stall
  steps: End after so many steps instead. The loader then reads on from one epoch into the next
  duration: The same, but end after this time
  checkpoint: Also save, with the [checkpoint keys](checkpoints.md#keys)
  mlperf: Also report MLPerf's utilization, and whether the dataset meets its [size rule](dlio.md)
TrainingCode:
  loader: "`training-read`: it returns an iterable of batches, which is gone through once for each epoch"
  gpus: "`training-read`: how many GPUs run the loader, by default all. The others are [a crowd](#a-few-real-gpus-in-a-crowd)"
SavingCode:
  state: It builds what is saved. It is called once, and is not timed
  save: It writes `state` to `path`
  restore: It reads that back. Without it, nothing is restored
LoadingCode:
  load: "`model-load`: it loads the weights at `path`"
DatasetSpec:
  shards: The files of a dataset that iobench generates. It needs this and `sample_size`
  samples_per_shard: The samples in each, by default one
  sample_size: The mean size of a sample
  sample_size_stdev: How much the sizes vary. They are normal, cut off at 1 byte and at twice the mean, and their total is exact
  format: "`raw`, `tar` or `parquet`. The last two are real files that other programs can open. The default is `tar` for WebDataset, `parquet` for Hugging Face datasets, and otherwise `raw`"
  url: Read [a dataset that exists](datasets.md) instead
  columns: The Parquet columns that the job reads, by default all
Checkpoint:
  count: The number of saves
  interval: The compute time before each save
CheckpointInTraining:
  every: Inside `training-read`, the steps between saves. It takes the place of `count` and `interval`
  target: Inside `training-read`, where to save, if not to the dataset's target
CheckpointKeys:
  model: The [model](models.md) whose state is saved. Give this, `size_per_gpu` or `size`
  size_per_gpu: What each GPU saves
  size: What the simulated GPUs save together. It is split evenly, and each GPU of a larger job saves as much as one of them
  library: Send what [your library](checkpoint-libraries.md) sends. Without one, the times are those of raw transfers, which no real library reaches
  code: Run [your own save and restore](your-code.md#saves-and-restores), which then decide the size, the layout and the mode
  scale: Save only this share of the bytes, for [a smaller trial](#a-smaller-trial)
  layout: "`per-gpu` gives each GPU a file. With `shared-file`, all write into one file or multipart object. With `rank-zero`, the first GPU writes for all"
  mode: "`sync` stops training for the whole save. `async` stops it only for any unfinished save and for the copy to host memory"
  staging_rate: The assumed speed of [that copy](checkpoint-libraries.md#the-copy-from-the-gpu), into reused pageable memory. A `library` adds its own work, which takes several times as long
  background_slowdown: The share of their speed that steps are assumed to lose during a background save. PyTorch has reported a fall from 700 to 320 tokens a second, which is 54%
  keep: The checkpoints that stay on a tier
  restore: Whether to restore from every tier after the last save
  restore_gpus: Restore from shared tiers on another number of GPUs, up to 16 times as many or as few. Where `gpus` stands for a larger job, that job is resized in proportion
  writers: Without a `library`, the requests that each GPU has in flight
  request_size: Without a `library`, the size of a restore's reads
  tiers: The storages that a save passes through, fastest first. By default there is only `target`
  backlog: The old checkpoints that may wait for a drain, before a new save has to wait for room
TierSpec:
  name: What reports and metrics call the tier
  target: Its storage
  every: The tier gets one save in so many
  keep: Its own number of checkpoints to keep
  survives_node_loss: "`false` marks a disk that each node has to itself, and loses when it fails"
  replicas: The [copies on other hosts](#replicas) of each save
  copy_rate: The speed of the link that those copies take
ModelSpec:
  optimizer_bytes: The optimizer's state for each parameter
  tensor_parallel: The GPUs that split each layer
  pipeline_parallel: The stages that split the layers
  expert_parallel: The GPUs that split a layer's experts, in place of the tensor-parallel ones if those are fewer. They come from several replicas
  data_parallel: The replicas of the model, by default as few as hold all the experts
  zero_stage: How much of the state the replicas split between them
ModelDescription:
  source: The path or URL of the model's files
  name: One of the named models. Any other key then changes it
  tensors: What iobench found in safetensors headers, as a contract carries it
  quantization: How a config says that the model is stored. It only adds a note
  active_parameters: The parameters that one token passes through, if not those of the shape
  values_per_layer: What a token leaves in each layer of a KV cache, if not what the shape says
  bytes_per_token: What a token takes in a KV cache, if not what the shape says
TensorGroup:
  name: Their name, with `{layer}` and `{expert}` for the numbers
  shape: The dimensions of each
  dtype: Their type, as safetensors names it
  first_layer: The first layer that has them
  layers: The layers that have them, from that one on
  experts: The experts that have one each
Shape:
  hidden_size: The width of the model. A shape of your own needs this and the next three
  ffn_size: The width of its feed-forward layers
  layers: The number of layers
  heads: The attention heads
  kv_heads: The heads for keys and values, by default as many
  head_size: The width of a head, by default `hidden_size` over `heads`
  vocabulary: The number of tokens that it knows, by default 128,256
  precision: "That of the weights and of a KV cache: `fp64`, `fp32`, `bf16`, `fp16`, `fp8` or `int8`"
  tied_embeddings: True if the output uses the input's embeddings
  experts: The routed experts of a layer
  experts_per_token: Those that one token passes through
  expert_ffn_size: The width of each, by default `ffn_size`
  shared_ffn_size: The width of all shared experts together
  dense_layers: The first layers, which have no experts
  kv_latent_size: With latent attention, the width of the latent that is cached
  q_latent_size: That of the queries' latent
  rope_size: The width of a key's rotary part, beside `head_size`
  value_size: The width of a head's values, by default `head_size`
  sliding_window: The tokens that a sliding layer looks at
  sliding_layers: The layers that have the window, by default all
  extras: "A layer's small tensors: any of `qkv-bias`, `o-bias`, `ffn-bias`, `expert-bias`, `qk-norm`, `post-norms`, `sinks` and `shared-gate`"
  vision_parameters: Those of a tower for images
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
ModelLoadKeys:
  weights: Safetensors files that are read where they are. It is the same path as `model`, and iobench [sets it](#your-own-weights) where it can
  code: Run [your own load](your-code.md#loading-a-model)
  model: The [model](models.md) whose weights are loaded. Give this or `size`
  size: The bytes of the weights
  library: Send what [your library](checkpoint-libraries.md#model-loads) sends
  scale: Load only this share of the bytes. Such a run [cannot pass a clause on time](checkpoints.md#a-smaller-trial)
  gpus_per_replica: The GPUs that split one copy of the weights
  request_size: Without a `library`, the size of a read
  readers: Without a `library`, the requests that each GPU has in flight
Replay:
  trace: The recording, relative to the pattern file. One over 32 MiB must be at the same path on every host
  think_scale: It multiplies the time between requests. Give 0.5 for a job that computes twice as fast, or 0 for none at all
KvCache:
  model: The model that is served, by default `llama3-8b`. It may be [a path, a name or a shape](models.md)
  prefill_speed: The tokens of a prompt that one GPU computes in a second. By default it is that of an H100 at 50% of its peak, with two FLOP for each active parameter
  chunk_tokens: The tokens of one stored object. By default it is `block_tokens` for a trace, and otherwise 256, as in LMCache. vLLM and SGLang use 16 to 64
  trace: A [file of requests](#your-own-requests). It is looked for beside the pattern file, and then in the current folder
  block_tokens: The tokens that one of the trace's ids stands for
  conversations: Without a trace, what the generator makes
  duration: Requests arrive for this long. By default that is 20 s, or the whole trace
  requests: Stop after so many requests
  speedup: Requests arrive this many times as fast
  ram: The size of each GPU's tier in RAM, in front of the storage
  capacity: The most that the storage keeps. Beyond it, the chunk that was used longest ago is deleted
  scale: Move only this share of each chunk's bytes. `ram` and `capacity` stay those of the full size, so the hits do not change
  readers: The chunks that a GPU fetches at once
  writers: The chunks that a GPU writes at once
WeightSync:
  model: The [model](models.md) whose weights are handed over. Give this or `size`
  size: The bytes of the weights
  scale: Move only this share of the bytes
  trainers: The GPUs that publish
  servers: The GPUs that load. `gpus` is the sum of the two
  gpus_per_replica: The servers that split one copy of the weights
  count: The versions
  interval: The compute time after each sync
  poll_time: The pause between two of a replica's looks for a new version
  writers: The requests that each trainer has in flight
  readers: The requests that each server has in flight
  request_size: The size of a read
Conversations:
  requests_per_second: The mean rate for all GPUs together. Requests come at random
  at_once: The conversations that are open at any time
  turns: The requests of one conversation
  system_tokens: The length of the prefix that all conversations share
  tokens_per_turn: The mean number of tokens that each turn adds to the prompt
Together:
  jobs: The list of up to 16 jobs
  alone: Also run each job by itself, to measure what the others cost it
JobEntry:
  name: It becomes a part of the job's metrics' names, so it has only letters, digits, `-` and `_`
  run: A shipped pattern's name, a file relative to this one, or a pattern written in place
  set: Keys to change in that pattern, as `--set` would
  start: How long after the run's start the job begins
TargetSpec:
  url: A folder, `s3://bucket/prefix`, or any other fsspec URL. `null://` does no I/O, and so shows what iobench itself can do
  client: By default iobench's own, `native`. `s3fs` on S3 and `aiofiles` on folders show what an ordinary Python loader would get. On folders, `io_uring` is for [deep queues](#deep-queues), and `mmap` takes [page faults](memory-maps.md)
  part_size: The size of each part of a large write, by default 16 MiB on S3 and 4 MiB on folders. On S3 it grows to keep an object within 10,000 parts
  retry_time: For how long a [passing fault](faults.md) is retried, with pauses of 0.1 to 1 s. It is 2 min, unless you give `retries`
  retries: Retry so many times instead, with pauses of up to 10 s. With both keys, the first to run out decides
  timeout: An attempt ends after this long without progress
  shared: "`false` marks a storage that each host has to itself"
  cache: A [node-local cache](#a-node-local-cache) in front of the storage
  provider_cache: "`true` reports [cold and warm epochs](#a-providers-cache) apart. `bypass` asks the provider's cache to stand aside"
  prices: They give [the storage's bill](money.md#the-storages-bill)
  instance_credentials: Only `true` lets a client ask the cloud's instance-metadata service for credentials
FolderSpec:
  direct: Use O_DIRECT, which reads and writes past the page cache
  rename: "`false` [writes files in place](#a-mount-without-rename). By default iobench finds this out at its first write"
  own_cache: Whether the mount has [a cache of its own](#a-file-systems-own-cache) that serves reads. By default that follows from the file system
UringSpec:
  queue_buffered: With `io_uring`, `false` sends requests without O_DIRECT one at a time, as libaio does
S3Spec:
  endpoint: The store's address, or [a list of them](#several-endpoints). By default it comes from the AWS variables and files, as the next two do
  region: The region that requests are signed for
  addressing: Whether the bucket's name goes into the `path`, or into a `virtual` host
  headers: They are sent and signed with every request. One of S3's own, such as an encryption header, goes only with the requests that take it
  anonymous: Send unsigned requests, for a public dataset
  prestage: Send LOTA's pre-stage request for each object, before the run
  equal_parts: Whether the store takes only uploads whose parts, but for the last, are of one size, as R2 does. By default iobench finds this out, with an upload of 10 MiB, before a library's saves that would not be so
OptionsSpec:
  options: The settings of the fsspec backend
CacheSpec:
  directory: The local folder that holds the cache
  capacity: The most that its blocks take. The index comes on top
  block_size: How much is fetched and kept as one piece
  min_object_size: Smaller objects are not cached
  prestage: Fill the cache on every host before the run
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
ContractSpec:
  contract: Its name, by default the file's
  description: A paragraph for the report
  target: The storage of every test that does not write its own in the contract
  gpus: The same for the number of GPUs
  repeats: How often each test runs
  tests: The list of tests
TestSpec:
  run: A shipped pattern's name, a file relative to the contract, or a pattern written in place
  name: What the report calls the test, by default the pattern's name
  description: A sentence for the report
  set: Keys to change in the pattern, as `--set` would
  repeats: The test's own number of repeats
  require: Its clauses, beside those of its pattern
LoaderLibrary:
  cpu_scale: Multiplies all of the library's own times. 0 leaves them out, and 0.5 is for a CPU that is twice as quick
  sample_time: A reader's work on each sample
  shard_time: A reader's work on opening each shard
  copy_rate: The rate at which a reader gets its samples' bytes into a batch
  fetch_rate: The most that a reader's client takes in, with the writes to a local cache. That work overlaps the requests
  batch_time: What the stepping process spends on taking each batch. No prefetching hides it
  start_time: From the start of an epoch until the readers' first requests
WholeShards:
  shuffle_buffer: "`webdataset`, `webdataset-s3fs` and `hf-datasets`: the samples in each reader's shuffle buffer"
CachingLibrary:
  cache_rate: "`mosaic-streaming` and `litdata`: what the disk of a host's local cache can write, by default as much as comes"
WebDatasetOnS3fs:
  block_size: "`webdataset-s3fs`: s3fs's `default_block_size`"
HfDatasets:
  block_size: "`hf-datasets`: the same"
MosaicStreaming:
  predownload: "`mosaic-streaming`: the samples that each reader downloads ahead, by default eight batches"
  shuffle: "`mosaic-streaming`: mix the samples of many shards"
  shuffle_block_size: "`mosaic-streaming`: how many samples are mixed. By default it is 4 million over the number of hosts, and at least 262,144"
  cache_limit: "`mosaic-streaming`: the size of the local cache, by default unlimited"
  in_place: "`mosaic-streaming`: the job gives a folder as `local`, and no `remote`"
Litdata:
  max_pre_download: "`litdata`: the chunks that each reader downloads ahead. The library widens that by itself, to between 4 and 32"
  max_cache_size: "`litdata`: the size of the local cache. The library's default is 75% of its disk's free space, which iobench takes to hold all"
MegatronTokens:
  document_size: "`megatron`: the mean bytes of a document, by default what the index of your own files says"
DlioParquet:
  row_group_size: "`dlio-parquet`: the samples in one request"
  prefetch_window: "`dlio-parquet`: the requests that each reader is ahead"
  prefetch_workers: "`dlio-parquet`: how many of those may be in flight"
  cpu_scale: "`dlio-parquet`: its own time is left out"
S3TorchConnector:
  part_size: "`s3torchconnector`: the size of one GET"
DistributedCheckpoint:
  thread_count: "Both kinds of `dcp`: the files that each rank writes at once"
Dcp:
  block_size: "`dcp`: s3fs's `default_block_size`"
  flat_state: "`dcp`: each tensor is a top-level key of the state. A load sorts those keys, and so jumps about in the files. Set `false` if your tensors are nested under one key"
DcpS3TorchConnector:
  part_size: "`dcp-s3torchconnector`: the size of one request"
MegatronCheckpoint:
  thread_count: The files that each rank writes at once, each in a process of its own
  fully_parallel_save: The replicas share the writing of the weights. `false` is `--no-ckpt-fully-parallel-save`, and leaves it to the first
  fully_parallel_load: "`--ckpt-fully-parallel-load`: the replicas share the reading of the weights. Otherwise each reads them all"
  ddp_bucket_size: The parameters in a bucket, for a job with `--overlap-grad-reduce`. Megatron takes 40 million, or a million for each replica if that is more. By default there is one bucket
  save_start_time: Starting the writers, for each save
  replica_plan_time: Checking each replicated tensor on each GPU of the job, in a save and in a restore
TorchSave:
  block_size: "`torch-save`: s3fs's `default_block_size`"
Safetensors:
  prefetch: "`safetensors`: the threads of each GPU that read the files through before they are mapped"
Tensorizer:
  num_readers: "`tensorizer`: its readers, by default 2 on S3 and 8 on a folder"
RunaiStreamer:
  concurrency: "`runai-streamer`: its clients on S3"
  chunk_size: "`runai-streamer`: the size of one request"
  queue_depth: "`runai-streamer`: the requests that a node has in flight on a folder"
