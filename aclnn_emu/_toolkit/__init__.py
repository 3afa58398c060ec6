"""Lays out a toolkit root and compiles programs against it."""
