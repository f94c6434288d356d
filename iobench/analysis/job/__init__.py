"""The user's real job, modelled: its MFU, its goodput, its needs and its money.

The pattern gives the job's facts, which do not depend on the trial and are not stored. The run gives the storage's
times, and the models that `diagnosis/fitting.py` fits to the probes. `time_breakdown.py` joins the two. Goodput, MFU,
money and each finding's cost are read off that, and a need is the least rate at which it meets the goal.
"""
