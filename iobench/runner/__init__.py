"""Prepares, runs, probes, saves and cleans up. Internal.

One read goes this way, from the pattern to the report:

1. The command plans the pattern once, and hands the plan down. A run plans anew only after a look at existing data,
   where the storage turns out to lack something, or once the user's code has shown what it saves.
2. In a worker, the pattern's `run` asks its `Gpu` for the read. `engine/io` times, retries and checks it.
3. The target makes one attempt at the bytes, and knows nothing of GPUs.
4. The recorder counts the read, and the step ledger works out how long each GPU waited.
5. The runner merges the workers' counts into one `Measurement`, and saves it before any probe or analysis.
6. `analysis/summary.py` makes a `Summary` of that, and `reports` renders the summary.
"""
