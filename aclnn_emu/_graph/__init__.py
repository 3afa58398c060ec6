"""Graph mode: checks and orders what the `ge::` classes record, and runs it on the operators."""
