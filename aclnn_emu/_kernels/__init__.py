"""The C kernels, as functions on NumPy arrays."""
