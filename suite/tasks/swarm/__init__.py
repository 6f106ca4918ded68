"""Particle swarms of any size."""
