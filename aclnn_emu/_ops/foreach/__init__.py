"""Operators that apply one function to each tensor of a list."""
