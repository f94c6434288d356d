# By table, what each finding means and what to do. The thresholds are named constants beside each rule.
limits:
  latency-bound: Nothing is full, but each request takes too long. Keep more requests in flight, or send larger ones
  bandwidth-limit: The storage or its link moves no more bytes a second. Get more bandwidth, or put a node-local cache in front
  request-rate-limit: The storage answers only so many requests a second, however small they are. Send fewer and larger requests, or get a higher limit
  throttling: The store refuses requests with 429 or 503, and the retries cost time. Ask for a higher request rate, or spread the objects over more prefixes
  metadata-bound: Opens and look-ups take more time than the bytes. Pack small files into shards
requests:
  cold-objects: An object's first read is slow, as after a recall from a slower tier. Read the data once before the job starts
  connection-setup: An object store keeps closing connections, and opening new ones is slow. Ask the provider to keep them open for longer
  contention: The bandwidth comes and goes, as it does beside a busy neighbour. Contract for a guaranteed rate
  tail-latency: A few slow requests stall the GPUs, and have nothing in common. Prefetch further ahead, and show the provider the slowest requests
parts:
  outage: No request succeeded for two seconds or more. Give the provider the times, and check that your job retries for as long
  passing-slowdown: Most requests were slow for a while, and then recovered. Run for longer, or nightly, to see how often it happens
  throughput-decay: The rate fell and stayed down, as when burst credits run out. Contract for the sustained rate
  slow-endpoint: One of the store's endpoints is slow or failing. Leave it out of `target.endpoint` until the provider has mended it
  hot-object: One object or prefix is slow, while the rest are quick. Ask which server holds it, or copy it under another name
  straggler: The other GPUs wait for one GPU or host whose requests are slow. Check its network link and its mount
settings:
  decode-bound: The loader's CPU is the limit, so faster storage will not help. Add readers and cores, or decode less
  page-faults: A memory map fetches a few pages at a time, or far more than is used. Change the mount's read-ahead, or prefetch the files
  read-amplification: The library fetches much more than the GPUs use. Change the setting or the data layout that the finding names
  cache-thrash: The node-local cache misses too often, even when it is warm. Raise `target.cache.capacity` above the dataset's size
  checkpoint-stall: Saves block training. Save in the background, to a faster tier, or less often
  checkpoint-interference: Saves slow the loader. Save over another link, or raise `prefetch` to outlast a save
  drain-backlog: Background saves or drains are not done when the next is due, so a long job will block. Save less often, or get faster writes
serving:
  recompute-is-faster: Computing a prompt again is faster than fetching its KV cache. Raise `readers` or `chunk_tokens`, or put a `ram` tier in front
  request-overload: Inference requests queue, because the GPUs are nearly or wholly full. Fetch faster, or add GPUs
  late-writes: Chunks of the KV cache were wanted before they had been stored. Raise `writers`, or get more write bandwidth
  slow-sync: GPUs wait for new weights to reach the servers. Speed up the stage that the finding names as the longest
  noisy-neighbour: In `together`, one job slows another. Contract for both demands together, or separate the jobs
  inconsistent: One GPU did not see another's change, which is always critical. Check the mount's cache options, or ask what the store promises
doubts:
  client-bound: iobench itself was the limit, so the storage may be faster. This lost time has no price. Give iobench more cores or hosts
  host-network: A host's own link was full or dropped packets, or TCP sent many segments twice. Check the link, or use more hosts
  page-cache: The hosts' RAM served reads, so the storage may be slower. Set `target.direct` to true, or use several times as much data as there is RAM
  hidden-cache: Reads passed through a file system's or a provider's cache that iobench cannot empty. The storage may be slower on data that no cache holds
  imitation-error: The imitated loader's utilization is far from that of your own loader. Give the pattern your loader's settings
  unaligned: With `direct`, requests were not whole blocks of the file system. Use multiples of the block size
  one-host: A clause is on consistency, but all GPUs were on one host. Run on two hosts or more
  too-short: The run had too few steps, requests or saves to trust, or `limits` did not reach a limit. Run for longer, or with more data
unknown:
  unexplained-stall: GPUs waited or a clause on speed was missed, and the evidence supports no cause. The finding lists what was ruled out. Run for longer, with probes on
