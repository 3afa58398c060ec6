"""Everything that a declaration needs, under one import."""

from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._nn.arguments import Arguments, NothingToDo
from aclnn_emu._nn.constraints import (
    Constraint,
    Promotion,
    broadcast_of,
    castable,
    common,
    done_if_empty,
    dtype_from,
    int_to_float,
    left_out,
    normal_axis,
    not_empty,
    plain_format,
    reduced,
    same_dtype,
    same_format,
    same_rank,
    same_shape,
)
from aclnn_emu._nn.conversion import assign, convert, number, rounded
from aclnn_emu._nn.declarations import Declaration, op
from aclnn_emu._nn.indexing import checked
from aclnn_emu._nn.launch import Array, Launch, fault
from aclnn_emu._nn.layout import Layout, Shape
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
    invalid,
    missing,
    refused,
)
from aclnn_emu._nn.promotion import broadcast, can_cast, promote, require_shape

FLOATS = dtypes("FLOAT FLOAT16 BF16")
ALL_FLOATS = FLOATS | {DType.DOUBLE}
SIGNED = dtypes("INT8 INT16 INT32 INT64")
INTEGERS = SIGNED | {DType.UINT8}
WIDE_UNSIGNED = dtypes("UINT16 UINT32 UINT64")
BOOL = dtypes("BOOL")
COMPLEX = dtypes("COMPLEX64 COMPLEX128")
REALS = ALL_FLOATS | INTEGERS
NUMBERS = REALS | BOOL | COMPLEX

__all__ = [
    "ALL_FLOATS",
    "BOOL",
    "COMPLEX",
    "FLOATS",
    "INTEGERS",
    "NUMBERS",
    "REALS",
    "SIGNED",
    "WIDE_UNSIGNED",
    "Arguments",
    "Array",
    "Axes",
    "Axis",
    "Bool",
    "Bools",
    "Category",
    "Constraint",
    "DType",
    "DTypes",
    "DataType",
    "Declaration",
    "Floats",
    "InOut",
    "InOutList",
    "Indices",
    "Input",
    "InputList",
    "Ints",
    "Launch",
    "Layout",
    "NothingToDo",
    "Output",
    "OutputList",
    "Parameter",
    "Promotion",
    "Real",
    "ScalarInput",
    "ScalarInputList",
    "Shape",
    "Text",
    "Value",
    "assign",
    "broadcast",
    "broadcast_of",
    "can_cast",
    "castable",
    "checked",
    "common",
    "convert",
    "done_if_empty",
    "dtype_from",
    "dtypes",
    "fault",
    "int_to_float",
    "invalid",
    "left_out",
    "missing",
    "normal_axis",
    "not_empty",
    "number",
    "op",
    "plain_format",
    "promote",
    "reduced",
    "refused",
    "require_shape",
    "rounded",
    "same_dtype",
    "same_format",
    "same_rank",
    "same_shape",
]
