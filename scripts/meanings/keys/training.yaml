TrainingReadKeys:
  dataset: What the GPUs read
  library: The [loader library](#loader-libraries) to imitate
  code: Run [your own loader](own-code.md). `dataset` is then optional
  order: "`shuffled-shards` and `sequential` read through whole shards. `random-samples` sends one ranged read for each sample"
  request_size: Without a `library`, the size of one read within a shard
  batch_size: The samples that each GPU takes for a step
  step_time: How long a step computes. With 0, the GPUs read as fast as they can
  step_time_stdev: The standard deviation of `step_time`. All GPUs draw the same time for a step
  decode_time: The CPU time that your code spends on each sample in a reader. It adds to the [library's time](#cpu-time)
  readers: The DataLoader's `num_workers` for each GPU. Each reader builds whole batches
  prefetch: "The DataLoader's `prefetch_factor`: the batches that each reader may be ahead"
  epochs: The passes over the dataset, by default one. The loader restarts for each, and the wait counts as a stall
  steps: End after this many steps instead. The loader then does not restart between epochs
  duration: Like `steps`, but end after this time
  checkpoint: Also save, with the [checkpoint keys](checkpoints.md#keys)
  mlperf: Also report MLPerf's utilization, and whether the dataset meets its [size rule](imports.md#dlio-and-mlperf-storage)
DatasetSpec:
  shards: The number of files to generate. A generated dataset needs this and `sample_size`
  samples_per_shard: The samples in each file, by default one
  sample_size: The mean size of a sample
  sample_size_stdev: The standard deviation of the sizes, which are normal and cut off at twice the mean
  format: "`raw`, or real `tar` or `parquet` files. The default is `tar` for WebDataset, `parquet` for Hugging Face datasets, and otherwise `raw`"
  url: Read an [existing dataset](datasets.md) instead
  columns: The Parquet columns that the job reads, by default all
LoaderLibrary:
  cpu_scale: Multiplies all of these times. 0 leaves them out, and 0.5 stands for a CPU that is twice as fast
  sample_time: A reader's work on each sample
  shard_time: A reader's work on opening each shard
  copy_rate: The rate at which a reader copies samples into a batch
  fetch_rate: The highest rate at which a reader's client can download, including its writes to a local cache
  batch_time: The time that the training process spends on taking each batch. Prefetching does not hide it
  start_time: The time from the start of an epoch until the readers' first requests
WholeShards:
  shuffle_buffer: "`webdataset`, `webdataset-s3fs` and `hf-datasets`: the samples in each reader's shuffle buffer"
CachingLibrary:
  cache_rate: "`mosaic-streaming` and `litdata`: the write speed of a host's cache disk, by default unlimited"
WebDatasetOnS3fs:
  block_size: "`webdataset-s3fs`: s3fs's `default_block_size`"
HfDatasets:
  block_size: "`hf-datasets`: the same"
MosaicStreaming:
  predownload: "`mosaic-streaming`: the samples that each reader downloads ahead, by default eight batches"
  shuffle: "`mosaic-streaming`: mix the samples of many shards"
  shuffle_block_size: "`mosaic-streaming`: how many samples are mixed. The default is 4 million divided by the number of hosts, and at least 262,144"
  cache_limit: "`mosaic-streaming`: the size of the local cache, by default unlimited"
  in_place: "`mosaic-streaming`: the job gives a folder as `local`, and no `remote`"
Litdata:
  max_pre_download: "`litdata`: the chunks that each reader downloads ahead. The library itself raises this to between 4 and 32"
  max_cache_size: "`litdata`: the size of the local cache. By default iobench assumes that everything fits"
MegatronTokens:
  document_size: "`megatron`: the mean bytes of a document. For your own files, the default comes from their index"
DlioParquet:
  row_group_size: "`dlio-parquet`: the samples in one request"
  prefetch_window: "`dlio-parquet`: the requests that each reader is ahead"
  prefetch_workers: "`dlio-parquet`: how many of these requests may be in flight"
  cpu_scale: "`dlio-parquet`: this library's CPU time is left out"
S3TorchConnector:
  part_size: "`s3torchconnector`: the size of one GET"
