"""Trains agents and deploys policies, in memory. Nothing here touches a result folder."""
