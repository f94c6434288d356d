TrainingCode:
  loader: "`training-read`: it returns an iterable of batches, which is gone through once for each epoch"
  gpus: "`training-read`: how many GPUs run the loader, by default all. The others are [a crowd](#a-few-real-gpus-in-a-crowd)"
SavingCode:
  state: It builds what is saved. It is called once, and is not timed
  save: It writes `state` to `path`
  restore: It reads that back. Without it, nothing is restored
LoadingCode:
  load: "`model-load`: it loads the weights at `path`"
