"""`model-load`, and the libraries that it can imitate."""

# An installation's entry points outlive an update of its source, and may name the class here.
from iobench.patterns.model_load.pattern import ModelLoad as ModelLoad
