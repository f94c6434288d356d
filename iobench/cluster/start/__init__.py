"""Starts MPI's tasks where no MPI launcher does: over ssh, or from copies that have `torchrun`'s variables.

An agent on each host starts one task, and one coordinator relays between the agents. The run itself goes over MPI.
"""
