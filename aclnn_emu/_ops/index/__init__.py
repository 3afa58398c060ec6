"""Operators whose data decide which elements they read or write."""
