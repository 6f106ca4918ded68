"""What every other folder builds on: the interfaces of tasks, agents and shifts, and options."""
