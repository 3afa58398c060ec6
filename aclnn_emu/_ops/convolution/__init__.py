"""Convolutions, and the unfolding of windows that underlies them."""
