"""Reads a DLIO or MLPerf Storage workload file as a pattern. docs/dlio.md lists what each key becomes."""
