"""Operators that fill a tensor from a few numbers."""
