"""RSA2C and its two ablations: one kernel actor-critic, with or without its critic and SHAP.

The algorithm does not learn as printed. docs/agents.md lists each departure with its reason, and
`preset = "paper"` restores the printed values.
"""
