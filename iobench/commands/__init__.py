"""The work of each command. The command line and the Python API both call it, and it prints nothing."""
