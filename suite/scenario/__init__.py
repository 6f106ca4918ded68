"""Reads a scenario file, validates it and expands it into runs and conditions."""
