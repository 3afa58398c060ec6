"""Everything that a family of operators needs. docs/adding-operators.md is the guide.

A family imports by name the few words that nearly every declaration has, and writes `kit.` before
the others. All names here are for export, which pyproject.toml tells ruff and mypy.
"""

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import (
    A2_AND_A3,
    BEFORE_950,
    EVERY_PRODUCT,
    FROM_910_TO_A3,
    SINCE_910,
    SINCE_910_AND_310B,
    SINCE_A2,
    SINCE_A2_AND_310P,
    USUAL_PRODUCTS,
    Chip,
)
from aclnn_emu._base.status import Status
from aclnn_emu._nn.blocks import (
    BLOCK_ELEMENTS,
    block_indexes,
    blocks,
    destination,
    run_blocks,
    widened,
    workers_for,
)
from aclnn_emu._nn.checks import (
    CAST_ON_950,
    NOT_ALLOWED,
    broadcast_of,
    broadcast_shape,
    castable,
    common,
    copies_onto_itself,
    done_if_all_empty,
    done_if_empty,
    dtype_from,
    has_kernel,
    in_float,
    in_kernel,
    in_tiling,
    int_to_float,
    keeps_format,
    left_out,
    not_empty,
    not_negative,
    note_copy_onto_itself,
    note_read_as_dense,
    only_on,
    out_is_not_cast,
    plain_format,
    promotes_to,
    read_as_dense,
    require_cast_kernel,
    require_castable,
    require_contiguous,
    require_not_empty,
    require_plain_format,
    require_result_dtype,
    require_result_format,
    require_result_shape,
    require_room,
    require_same_dtype,
    require_same_format,
    require_same_rank,
    require_same_shape,
    require_shape,
    require_values,
    same_dtype,
    same_format,
    same_rank,
    same_shape,
    stop_if_all_empty,
    stop_if_empty,
    unless_empty,
)
from aclnn_emu._nn.codes import CODED
from aclnn_emu._nn.conversion import (
    as_promoted,
    assign,
    cast_to_integers,
    compute_type,
    convert,
    number,
    numpy_type,
    rounded,
    scalar_as,
)
from aclnn_emu._nn.indexing import checked
from aclnn_emu._nn.infos import ScalarInfo, TensorInfo
from aclnn_emu._nn.launch import MAX_WINDOWS, Launch, device_error
from aclnn_emu._nn.layout import (
    FORMATS,
    FRACTAL_NZ,
    FRACTAL_Z,
    ND,
    WIDTH_BY_FORMAT,
    Layout,
    Shape,
    row_major,
)
from aclnn_emu._nn.operators import MAX_RANK, Operator, Options, op, require_rank_at_most
from aclnn_emu._nn.parameters import (
    Axes,
    Axis,
    Bool,
    Bools,
    DataType,
    DTypes,
    Floats,
    Indices,
    InOut,
    InOutList,
    Input,
    InputList,
    Ints,
    Output,
    OutputList,
    Parameter,
    Real,
    ScalarInput,
    ScalarInputList,
    Text,
    Value,
    Weight,
    WeightList,
    invalid,
    missing,
    refused,
    require_dtype,
    tiling_error,
)
from aclnn_emu._nn.plans import NothingToDo, Planning, workspace_slot
from aclnn_emu._nn.promotion import broadcast, can_cast, normal_axis, promote, reduced, require_cast
from aclnn_emu._nn.shortcuts import same_as
from aclnn_emu._nn.steps import Function, Step, given, provide
from aclnn_emu._nn.storage import (
    COLUMN_ALIGNMENT,
    FilterBlocks,
    ImageBlocks,
    Packing,
    Tiles,
    swapped,
    tiled_shape,
    usual_width,
)
from aclnn_emu._nn.weights import Matrices

FLOATS = dtypes("FLOAT FLOAT16 BF16")
HALVES = dtypes("FLOAT16 BF16")
ALL_FLOATS = FLOATS | {DType.DOUBLE}
SIGNED = dtypes("INT8 INT16 INT32 INT64")
INTEGERS = SIGNED | {DType.UINT8}
WIDE_UNSIGNED = dtypes("UINT16 UINT32 UINT64")
BOOL = dtypes("BOOL")
COMPLEX = dtypes("COMPLEX64 COMPLEX128")
FRACTIONAL = ALL_FLOATS | COMPLEX  # all that a floating result can be cast to
REALS = ALL_FLOATS | INTEGERS
NUMBERS = REALS | BOOL | COMPLEX
ANY_RANK = 25  # all that a descriptor holds
