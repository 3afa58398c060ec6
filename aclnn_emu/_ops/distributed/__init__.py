"""Operators that compute and communicate in one task."""
