"""Mixture of experts on one device. docs/experts.md has the terms."""
