"""Each file parses one command's arguments, calls it, and shows what it returns."""
