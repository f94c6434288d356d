Replay:
  trace: The recording, relative to the pattern file. One over 32 MiB must be at the same path on every host
  think_scale: Multiplies the think time. Give 0.5 for a job that computes twice as fast
