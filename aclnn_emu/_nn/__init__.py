"""The two-phase layer: descriptors, parameter kinds, operators and executors."""
