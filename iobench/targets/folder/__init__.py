"""Targets that are folders: local disks, and mounts of any file system."""
