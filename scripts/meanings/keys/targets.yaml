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
