"""Elementwise operators on two or more operands, and conversion between dtypes."""
