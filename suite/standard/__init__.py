"""Publishes the standard leaderboard, and judges the papers' claims by it."""
