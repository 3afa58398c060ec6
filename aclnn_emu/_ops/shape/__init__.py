"""Operators that move elements to places which their arguments fix in phase 1."""
