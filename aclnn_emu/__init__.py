"""Runs AscendCL and aclnn host programs on a CPU."""
