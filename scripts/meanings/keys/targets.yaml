TargetSpec:
  url: A folder, `s3://bucket/prefix`, or any other fsspec URL. `null://` does no I/O, and shows iobench's own speed
  client: By default iobench's own, `native`. `s3fs` on S3 and `aiofiles` on folders show what an ordinary Python loader gets. Folders also have `io_uring`, and `mmap` for reads through memory maps
  part_size: The size of each part of a large write, by default 16 MiB on object stores and 4 MiB on folders. It grows where a store limits the number of parts
  retry_time: How long a transient fault is retried. It is 2 min, unless you give `retries`
  retries: How many times it is retried. With both keys, the first to run out decides
  timeout: An attempt ends after this long without progress
  shared: "`false` marks a storage that each host has to itself"
  cache: A [node-local cache](#a-node-local-cache) in front of the storage
  provider_cache: "`true` or `bypass`, for [a provider's cache](#a-providers-cache)"
  prices: The prices for [the storage's bill](job.md#the-storages-bill)
  instance_credentials: Lets a client ask the cloud's metadata service for the machine's own credentials
FolderSpec:
  direct: Use O_DIRECT, which reads and writes past the page cache
  rename: "`false` for a mount without rename. By default iobench finds out"
  own_cache: Whether the mount has [a cache of its own](#a-file-systems-cache). By default its type decides
UringSpec:
  queue_buffered: With `io_uring`, `false` sends requests without O_DIRECT one at a time, as libaio does
S3Spec:
  endpoint: The store's address, or a list of up to 64 that take the requests in turn. Your AWS settings give its default, and those of `region` and `addressing`
  region: The region that requests are signed for
  addressing: Whether the bucket's name goes into the `path`, or into a `virtual` host
  headers: Headers to sign and send. One of S3's own, such as an encryption header, goes only with the requests that take it
  anonymous: Send unsigned requests, for a public dataset
  prestage: Ask CoreWeave's LOTA to cache each object before the run
  equal_parts: Whether the store takes only parts of one size, as R2 does. Where that matters, iobench finds out with an upload of 10 MiB
OptionsSpec:
  options: The settings of GCS, Azure or another fsspec backend
CacheSpec:
  directory: The local folder that holds the cache
  capacity: The most space that its blocks take. Its index comes on top
  block_size: How much is fetched and kept as one piece
  min_object_size: Smaller objects are not cached
  prestage: Fill the cache on every host before the run
