"""Users' Ascend C: operator projects, and kernels launched directly. See docs/ascend-c.md.

Nothing imports this package until a program uses one of those. Its C++ headers are in
include/aclnn_emu_ascendc, and the engine that runs kernels is in csrc/ascendc.
"""
