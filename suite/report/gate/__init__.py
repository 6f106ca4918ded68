"""The CI gate, which holds results to a baseline."""
