"""Operator declarations, one module a family."""
