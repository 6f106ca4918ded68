"""Kernel mathematics. Nothing here knows about reinforcement learning."""
