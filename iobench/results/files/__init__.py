"""Reads and writes the files of a result folder."""
