TrainingCode:
  loader: Returns an iterable with one epoch's batches, for `training-read`
  gpus: How many GPUs run the loader, by default all
SavingCode:
  state: Builds what is saved. It is called once, and is not timed
  save: Writes `state` to `path`
  restore: Reads the save back. Without it, nothing is restored
LoadingCode:
  load: Loads the weights at `path`, for `model-load`
