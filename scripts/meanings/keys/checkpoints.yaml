Checkpoint:
  count: The number of saves
  interval: The compute time before each save
CheckpointInTraining:
  every: Inside `training-read`, the steps between saves. It takes the place of `count` and `interval`
  target: Inside `training-read`, where to save, if not to the dataset's target
CheckpointKeys:
  model: The [model](models.md) whose state is saved. Give this, `size_per_gpu` or `size`
  size_per_gpu: What each GPU saves
  size: What the simulated GPUs save together, split evenly. A larger job saves the same amount for each GPU
  library: The [library](#libraries) to imitate. Without one, the times are those of raw transfers, which no real library reaches
  code: Run [your own save and restore](own-code.md), which then decide the size, the layout and the mode
  scale: Save only this share of the bytes, for [a smaller trial](#a-smaller-trial)
  layout: "`per-gpu` gives each GPU a file. With `shared-file`, all write into one file or multipart object. With `rank-zero`, the first GPU writes for all"
  mode: "`sync` stops training for the whole save. `async` stops it only for any unfinished save and for the copy to host memory"
  staging_rate: The assumed speed of the [copy from the GPU](../method/job-model.md) to host memory. An `async` save waits for this copy, and so does a `sync` save with `torch-save`
  background_slowdown: The share of their speed that steps are assumed to lose during a background save. PyTorch has reported 54%
  keep: The checkpoints that stay on a tier
  restore: Whether to restore from every tier after the last save
  restore_gpus: Restore from shared tiers on another number of GPUs, up to 16 times as many or as few. A larger job is resized in proportion
  writers: Without a `library`, the requests that each GPU has in flight
  request_size: Without a `library`, the size of a restore's reads
  tiers: Up to 8 storages that a save passes through, fastest first. By default there is only `target`
  backlog: The old checkpoints that may wait for a drain, before a new save has to wait for room
TierSpec:
  name: What reports and metrics call the tier
  target: Its storage
  every: The tier gets every Nth save
  keep: Overrides `keep` for this tier
  survives_node_loss: "`false` marks a disk that each node has to itself, and loses when it fails"
  replicas: Up to 16 [copies on other hosts](#tiers) of each save
  copy_rate: The speed of the link that carries the replicas
DistributedCheckpoint:
  thread_count: "Both kinds of `dcp`: the files that each rank writes at once"
Dcp:
  block_size: "`dcp`: s3fs's `default_block_size`"
  flat_state: "`dcp`: each tensor is a top-level key of the state. A load sorts those keys, and so jumps about in the files. Set `false` if your tensors are nested under one key"
DcpS3TorchConnector:
  part_size: "`dcp-s3torchconnector`: the size of one request"
MegatronCheckpoint:
  thread_count: The files that each rank writes at once, each in a process of its own
  fully_parallel_save: The replicas share the writing of the weights. `false` is `--no-ckpt-fully-parallel-save`, with which the first replica writes them
  fully_parallel_load: "`--ckpt-fully-parallel-load`: the replicas share the reading of the weights. Otherwise each reads them all"
  ddp_bucket_size: The parameters in a bucket, for a job with `--overlap-grad-reduce`. Megatron takes 40 million, or a million for each replica if that is more. By default there is one bucket
  save_start_time: The time to start the writers, for each save
  replica_plan_time: The time to check one replicated tensor on one GPU, in a save and in a restore
TorchSave:
  block_size: "`torch-save`: s3fs's `default_block_size`"
