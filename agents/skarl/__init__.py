"""SKARL: mean-field Q-learning with kernel mean embeddings, trained in function space.

The paper's constants do not learn. docs/agents.md lists each departure with its reason, and
`preset = "paper"` restores the printed values.
"""
