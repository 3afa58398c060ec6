"""Matrix products, which run on the cube unit."""
