"""The built-in shifts, and how any shift is chosen by its keys and applied to a signal."""
