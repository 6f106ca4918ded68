"""Carries runs out into a result folder: workers, Slurm, checkpoints and forecasts."""
