"""Merges the entries of a sparse tensor that have the same coordinates.

The vendor has no public header for it, so the names follow the definition of its kernel.
"""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.moving import read_part

_ENTRIES_IN_A_PASS = 4064  # at most; coalesce_sparse_tiling.cpp
_SHARE_STEP = 256
_INDICES, _VALUES = kit.dtypes("INT32 INT64"), kit.dtypes("FLOAT FLOAT16 INT32")


def _rows_agree(
    uniqueIndices: TensorInfo,
    indices: TensorInfo,
    values: TensorInfo,
    newIndices: TensorInfo,
    newValues: TensorInfo,
) -> None:
    """The vendor checks no shape, and its kernel runs past the end of one that is too small."""
    kit.stop_if_empty(indices)
    if indices.rank != 2:
        raise kit.tiling_error(f"indices is {indices}; it must have a row for each entry")
    for each in uniqueIndices, values:
        if each.shape[:1] < indices.shape[:1]:
            raise kit.tiling_error(f"{each.name} is {each}; indices has {indices.shape[0]} entries")
    if uniqueIndices.size != uniqueIndices.shape[0]:
        raise kit.tiling_error(f"uniqueIndices is {uniqueIndices}; an entry has one place")
    for old, new in (indices, newIndices), (values, newValues):
        if not new.rank or math.prod(new.shape[1:]) != math.prod(old.shape[1:]):
            raise kit.tiling_error(f"{new.name} is {new}; its rows must be as in {old.name}, {old}")


def _warn_of_second_pass(values: Array, cores: int, launch: kit.Launch) -> None:
    """After a core's first pass, coalesce_sparse.h finds values as if each were one number."""
    share = min(-(-len(values) // (cores * _SHARE_STEP)) * _SHARE_STEP, len(values))
    if share > _ENTRIES_IN_A_PASS and values[0].size > 1:
        launch.warn_of_product(
            f"values has {len(values)} rows of {values[0].size}; this product adds the wrong ones "
            f"where a core gets over {_ENTRIES_IN_A_PASS}, and here one gets {share}"
        )


def _uses_one_core(planning: kit.Planning) -> bool:
    return planning.modes.is_deterministic


@op(
    "aclnnCoalesceSparse",
    "aclnn_coalesce_sparse.h",
    kit.Indices("uniqueLen"),
    kit.Indices("uniqueIndices"),
    kit.Indices("indices"),
    Input("values", _VALUES),
    Output("newIndicesOut", _INDICES, alias="newIndices", const=True),
    kit.InOut("newValuesOut", _VALUES, alias="newValues", const=True),
    checks=[
        kit.same_dtype("uniqueLen", "uniqueIndices"),
        kit.same_dtype("indices", "newIndices"),
        kit.same_dtype("values", "newValues"),
        kit.has_kernel(kit.SINCE_A2),
        _rows_agree,
        kit.provide("uses_one_core", _uses_one_core),
    ],
    direct=True,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def coalesce(
    uniqueIndices: Array,
    indices: Array,
    values: Array,
    newIndices: Array,
    newValues: Array,
    uses_one_core: bool,
    chip: kit.Chip,
    launch: kit.Launch,
) -> None:
    """Copies each entry's indices to the row that uniqueIndices names, and adds its values."""
    launch.unused("uniqueLen")  # only a graph needs it, to infer the shapes
    places = read_part(launch, "uniqueIndices", uniqueIndices, uniqueIndices[: len(indices)])
    values = read_part(launch, "values", values, values[: len(indices)])
    if chip.has_buffer_kernels:
        cores = 1 if uses_one_core else launch.machine.product.vector_cores
        _warn_of_second_pass(values, cores, launch)
    rows = kit.checked("uniqueIndices", places.ravel(), min(len(newIndices), len(newValues)))
    newIndices[rows] = indices.reshape(len(rows), *newIndices.shape[1:])
    np.add.at(newValues, rows, values.reshape(len(rows), *newValues.shape[1:]))
    used = np.unique(rows)
    for name, each in ("newIndicesOut", newIndices), ("newValuesOut", newValues):
        if used.size < len(each):
            window = each.shape[1:], each.strides[1:]
            reads = each is newValues
            launch.narrow(
                name, used * each.strides[0], *window, itemsize=each.itemsize, reads=reads
            )
