"""Runs a job under strace, and turns its system calls into events."""
