"""Optimisers, loss scaling and fake quantisation."""
