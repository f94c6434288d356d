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
