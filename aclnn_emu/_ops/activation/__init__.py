"""Activation functions, softmax and gated units, with their gradients."""
