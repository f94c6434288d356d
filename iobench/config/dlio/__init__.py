"""Reads a DLIO or MLPerf Storage workload file as a pattern. docs/reference/imports.md lists the keys."""
