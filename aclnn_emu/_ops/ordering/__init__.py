"""Operators that sort, search and count."""
