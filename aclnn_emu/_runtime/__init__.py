"""The emulated machine. Its files read bottom up, in the order that pyproject.toml enforces."""
