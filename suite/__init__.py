"""The harness: scenarios, training, deployment, records and reports."""
