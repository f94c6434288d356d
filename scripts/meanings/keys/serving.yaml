ModelLoadKeys:
  weights: The path of safetensors files to read in place, which must equal `model`. iobench [sets it](#your-own-weights) where it can
  code: Run [your own loading function](own-code.md)
  model: The [model](models.md) whose weights are loaded. Give this or `size`
  size: The bytes of the weights
  library: The [library](#libraries) to imitate
  scale: Load only this share of the bytes. Such a run [cannot pass a clause on time](checkpoints.md#a-smaller-trial)
  gpus_per_replica: The GPUs that split one copy of the weights
  request_size: Without a `library`, the size of a read
  readers: Without a `library`, the requests that each GPU has in flight
KvCache:
  model: The [model](models.md) that is served, by default `llama3-8b`
  prefill_speed: The tokens of a prompt that one GPU computes in a second. By default it is that of an H100 at 50% of its peak, with two FLOP for each active parameter
  chunk_tokens: The tokens of one stored object. By default it is `block_tokens` for a trace, and otherwise 256, as in LMCache. vLLM and SGLang use 16 to 64
  trace: A [file of requests](#your-own-requests), beside the pattern file or in the current folder
  block_tokens: The tokens that one of the trace's ids stands for
  conversations: Without a trace, the settings of the generated conversations
  duration: Requests arrive for this long. By default that is 20 s, or the whole trace
  requests: Stop after this many requests
  speedup: Requests arrive this many times as fast. Sweep it to find the highest load that the storage can take
  ram: The size of each GPU's tier in RAM, in front of the storage
  capacity: The most that the storage keeps. Beyond this, the least recently used chunk is deleted
  scale: Move only this share of each chunk's bytes. The hits do not change. Such a run cannot pass a clause on time
  readers: The chunks that a GPU fetches at once
  writers: The chunks that a GPU writes at once
WeightSync:
  model: The [model](models.md) whose weights are handed over. Give this or `size`
  size: The bytes of the weights
  scale: Move only this share of the bytes
  trainers: The GPUs that publish
  servers: The GPUs that load. `gpus` is the sum of trainers and servers
  gpus_per_replica: The servers that split one copy of the weights
  count: The number of syncs. The storage holds the last two versions
  interval: The compute time after each sync
  poll_time: The pause between a replica's polls for a new version
  writers: The requests that each trainer has in flight
  readers: The requests that each server has in flight
  request_size: The size of a read
Conversations:
  requests_per_second: The mean rate for all GPUs together. Requests come at random
  at_once: The conversations that are open at any time
  turns: The requests of one conversation
  system_tokens: The length of the prefix that all conversations share
  tokens_per_turn: The mean number of tokens that each turn adds to the prompt
Safetensors:
  prefetch: "`safetensors`: the threads of each GPU that read the files into the page cache before mapping them"
Tensorizer:
  num_readers: "`tensorizer`: its readers, by default 2 on S3 and 8 on a folder"
RunaiStreamer:
  concurrency: "`runai-streamer`: its clients on S3"
  chunk_size: "`runai-streamer`: the size of one request"
  queue_depth: "`runai-streamer`: the requests that a node has in flight on a folder"
