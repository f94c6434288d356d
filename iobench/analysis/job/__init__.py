"""The user's real job, modelled: its MFU, its goodput, its needs and its money."""
