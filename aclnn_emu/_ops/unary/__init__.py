"""Elementwise mathematics on one tensor."""
