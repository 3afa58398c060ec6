"""Matrices of 4-bit values that come in INT32 or FLOAT, eight to each word."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.experts.operands import Tensors, as_given, listed
from aclnn_emu._ops.kit import TensorInfo


def is_in_words(matrix: TensorInfo) -> bool:
    return as_given(matrix).dtype is not matrix.dtype


def require_own_dtype(matrices: Tensors) -> None:
    """For the operators that do not look into words."""
    for each in listed(matrices):
        found = f"{each.name} has dtype {as_given(each).dtype}"
        ARGUMENTS.require(not is_in_words(each), f"{found}; describe its values as {each.dtype}")


def warn_of_offsets(matrices: Tensors, planning: kit.Planning) -> None:
    """Phase 1 relabels the words as INT4, and keeps their offset: gmm_dsq_base.h and its kin."""
    for each in listed(matrices):
        if is_in_words(each) and each.offset:
            found = f"{each.name} starts {as_given(each).offset} words into its storage"
            planning.warn_of_product(f"{found}, which this product takes for so many INT4")
