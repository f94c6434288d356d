"""The Python face of the commands. `iobench/__init__.py` exports it."""
