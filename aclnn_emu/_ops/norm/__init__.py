"""Normalisation layers, with their gradients."""
