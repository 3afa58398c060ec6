"""Products of vectors, factorisations, linear systems and Fourier transforms."""
