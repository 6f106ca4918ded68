"""What asv tracks. `test_workloads.py` gives the same classes to pytest-benchmark."""
