"""Random numbers. docs/random.md says which generator each operator and product uses."""
