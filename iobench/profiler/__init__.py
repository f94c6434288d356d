"""Records the I/O of a real job. Internal.

It builds the same `Measurement` as a run, and so gets the same rules and reports. `hook` runs inside the job, `tracing`
reads the hook's notes and strace's lines, and `watching` and `network` look on through the kernel. `host` and `steps`
make one host's part from all that, and `job` joins the parts into the result.
"""
