"""Finds agents, tasks and shifts by name or in users' files, and fingerprints their code."""
