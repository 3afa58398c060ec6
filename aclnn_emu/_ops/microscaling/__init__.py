"""Quantisation in blocks to FP8 and FP4, above all in the OCP microscaling (MX) formats."""
