"""INT8, INT4 and FP8 quantisation, and products of quantised tensors."""
