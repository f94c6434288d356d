"""The node-local cache in front of any target."""
