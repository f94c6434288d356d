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
DatasetSpec:
  shards: The files of a dataset that iobench generates. It needs this and `sample_size`
  samples_per_shard: The samples in each, by default one
  sample_size: The mean size of a sample
  sample_size_stdev: How much the sizes vary. They are normal, cut off at 1 byte and at twice the mean, and their total is exact
  format: "`raw`, `tar` or `parquet`. The last two are real files that other programs can open. The default is `tar` for WebDataset, `parquet` for Hugging Face datasets, and otherwise `raw`"
  url: Read [a dataset that exists](datasets.md) instead
  columns: The Parquet columns that the job reads, by default all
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
