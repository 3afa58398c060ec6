"""Rounds each tensor of a list to whole numbers, in the way that a number selects.

The modes are the page's on every product. Mode 7 is in the A2's kernel and in torch_npu, but
not on the page.
"""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.foreach.factors import Factor
from aclnn_emu._ops.foreach.faults import Rows
from aclnn_emu._ops.foreach.table import foreach
from aclnn_emu._ops.kit import Array, DType, Input
from aclnn_emu._ops.tensor_lists import Tensors


def _fraction(x: Array) -> Array:
    return np.asarray(x - np.trunc(x))


def _step_outwards(x: Array, where: Array) -> Array:
    whole = np.trunc(x)
    return np.where(where, whole + np.sign(x), whole)


_BY_MODE: dict[int, Callable[[Array], Array]] = {
    1: np.rint,
    2: np.floor,
    3: np.ceil,
    4: lambda x: _step_outwards(x, abs(_fraction(x)) >= 0.5),
    5: np.trunc,
    6: lambda x: _step_outwards(x, (_fraction(x) != 0) & (np.trunc(x) % 2 == 0)),
    7: _fraction,
}


def _rounded(x: Array, mode: Array) -> Array:
    return _BY_MODE.get(int(mode), np.copy)(x)


def _ignores_mode(x: Tensors, rows: Rows) -> str | None:
    """The 950's kernel never reads the mode: foreach_round_off_number_simt.h."""
    for each, mode in rows:
        if mode != 1 and not np.array_equal(np.rint(each), _rounded(each, mode), equal_nan=True):
            return "the 950's kernel ignores roundMode, and rounds half to even"
    return None


def _lacks_mode(x: Tensors, rows: Rows) -> str | None:
    """foreach_round_off_number.h casts FLOAT to FLOAT, which does nothing in the other modes."""
    mode = int(rows[0][1])
    if mode not in (1, 2, 3, 4, 5, 7) and x[0].dtype in kit.FLOATS and any(t.size for t in x):
        return f"roundMode is {mode}, for which the kernel writes stale data before the 950"
    return None


def _as_int8(factor: kit.ScalarInfo, chip: kit.Chip) -> kit.ScalarInfo:
    """With empty lists any dtype passes, so the parameter itself names none."""
    kit.require_dtype(factor.name, factor.dtype, kit.dtypes("INT8 INT64"), chip.family)
    return converted(factor, DType.INT8)


_TYPES = {"*": kit.FLOATS | {DType.INT16}, "950": kit.FLOATS}
_SUMMARY = (
    "Rounds each tensor. Modes 1 to 6: half to even, down, up, half away from zero, toward zero, "
    "to odd. Mode 7 gives the fraction, and any other a copy."
)
_IN_TENSOR = Factor(Input("roundMode", kit.dtypes("INT8"), alias="factor", promotes=False))
_IN_SCALAR = Factor(kit.ScalarInput("roundMode", alias="factor"), [kit.provide("factor", _as_int8)])

for _name, _mode in (("RoundOffNumber", _IN_TENSOR), ("RoundOffNumberV2", _IN_SCALAR)):
    foreach(
        _name,
        _SUMMARY,
        _rounded,
        _TYPES,
        _mode,
        earlier_fault=_lacks_mode,
        fault_on_950=_ignores_mode,
    )
