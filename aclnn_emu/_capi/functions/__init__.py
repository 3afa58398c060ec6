"""The runtime's C functions, by topic. Importing a module registers its functions."""

import importlib

# These register the functions on errors and on the operators' library.
from aclnn_emu._capi import errors, operators  # noqa: F401
from aclnn_emu._capi.registry import FUNCTIONS, Function

# The commonest first, since a program loads them only until it has found what it calls.
_TOPICS = (
    "lifecycle devices streams memory copies descriptors utilities events properties callbacks "
    "virtual_memory models matmul_weights batches versions graphs annotations testing tensor_descs "
    "format_sizes sparse_weights single_operators hccl_config recording quant_params executors "
    "kernels binaries kernel_arguments hccl_communicators hccl_operations"
)


def find_function(name: str) -> Function | None:
    for topic in _TOPICS.split():
        if name not in FUNCTIONS:
            importlib.import_module(f"{__name__}.{topic}")
    return FUNCTIONS.get(name)
