"""The user's own functions: their processes, and what the kernel counts of them.

A lane starts `keeper.py`, which starts `agent.py` in the user's interpreter. The lane books each batch's arrival in the
step ledger, and tells the agent when the step ends. That trip is hidden behind the agent's own sleep.

Only the session knows the code's file, so no pattern can name it.
"""
