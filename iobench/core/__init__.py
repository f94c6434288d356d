"""Protocols, units, payload and measurement. Internal."""
