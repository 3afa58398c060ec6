"""The Python API. It calls the toolkit's library as a C program would, so every check applies."""

from aclnn_emu._api.machine import Machine
from aclnn_emu._api.operators import Executor
from aclnn_emu._api.results import AclError, Call, Finding, Step
from aclnn_emu._api.tensors import Tensor

__all__ = ["AclError", "Call", "Executor", "Finding", "Machine", "Step", "Tensor"]
