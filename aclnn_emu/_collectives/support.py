"""Which operations, dtypes and reductions each product has, as the vendor's pages list them."""

import numpy as np

from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._collectives.trades import Reduction
from aclnn_emu._nn.conversion import numpy_type

# The values of HcclDataType. No operation takes 12, which is INT128.
_DTYPES = {
    0: ("INT8", DType.INT8),
    1: ("INT16", DType.INT16),
    2: ("INT32", DType.INT32),
    3: ("FP16", DType.FLOAT16),
    4: ("FP32", DType.FLOAT),
    5: ("INT64", DType.INT64),
    6: ("UINT64", DType.UINT64),
    7: ("UINT8", DType.UINT8),
    8: ("UINT16", DType.UINT16),
    9: ("UINT32", DType.UINT32),
    10: ("FP64", DType.DOUBLE),
    11: ("BFP16", DType.BF16),
    14: ("HIF8", DType.HIFLOAT8),
    15: ("FP8E4M3", DType.FLOAT8_E4M3FN),
    16: ("FP8E5M2", DType.FLOAT8_E5M2),
    17: ("FP8E8M0", DType.FLOAT8_E8M0),
}
NAMES = {dtype: name for name, dtype in _DTYPES.values()}
_REDUCTIONS = (("SUM", np.add), ("PROD", np.multiply), ("MAX", np.maximum), ("MIN", np.minimum))

_PLAIN = dtypes("INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE")
_MOVED = {"310P": _PLAIN, "910": _PLAIN, "950": frozenset(NAMES)}
_MOVED |= dict.fromkeys(("A2", "A3"), _PLAIN | {DType.BF16})
_USUAL = dtypes("INT8 INT16 INT32 INT64 FLOAT16 FLOAT BF16")
_REDUCED = {
    "310P": dtypes("INT8 INT16 INT32 FLOAT16 FLOAT"),
    "910": dtypes("INT8 INT32 INT64 FLOAT16 FLOAT"),
    "A2": _USUAL,
    "A3": _USUAL,
    "950": _USUAL | dtypes("UINT64 DOUBLE"),
}
_REDUCED_UNEVENLY = {
    "310P": dtypes("INT16 FLOAT16 FLOAT"),
    "A2": _USUAL - {DType.INT64},
    "A3": _USUAL,
    "950": _USUAL,
}
_UNEVEN_REDUCTIONS = {"310P": "SUM", "A2": "SUM MAX MIN", "A3": "SUM MAX MIN"}
_NOT_OF_SHORTS = {"310P": ["PROD", "MAX", "MIN"]}  # INT16 and BF16; elsewhere only PROD
_UNEVEN = "HcclReduceScatterV"
_LACKING = {
    "310P": "Reduce Broadcast Scatter AlltoAllVC Send Recv BatchSendRecv",
    "910": "AllGatherV ReduceScatterV AlltoAllVC",
}


def not_supported(message: str) -> Failure:
    return Failure(Status.HCCL_E_NOT_SUPPORT, message)


def require_function(family: str, function: str) -> None:
    if family not in _MOVED or function.removeprefix("Hccl") in _LACKING.get(family, "").split():
        raise not_supported(f"{family} does not have this function")


def _dtype(family: str, name: str, code: int, allowed: frozenset[DType]) -> DType:
    label, dtype = _DTYPES.get(code, (str(code), DType.UNDEFINED))
    if dtype not in allowed:
        listed = ", ".join(label for each, label in NAMES.items() if each in allowed)
        raise not_supported(f"{name} is {label}; allowed on {family}: {listed}")
    return dtype


def moved_dtype(family: str, name: str, code: int) -> DType:
    return _dtype(family, name, code, _MOVED[family])


def reduction(family: str, function: str, code: int, op: int) -> tuple[DType, str, Reduction]:
    """With the dtype, and the name of `op`."""
    is_uneven = function == _UNEVEN
    dtype = _dtype(family, "dataType", code, (_REDUCED_UNEVENLY if is_uneven else _REDUCED)[family])
    allowed = [name for name, _ in _REDUCTIONS]
    if is_uneven and family in _UNEVEN_REDUCTIONS:
        allowed = _UNEVEN_REDUCTIONS[family].split()
    if dtype in (DType.INT16, DType.BF16):
        allowed = [name for name in allowed if name not in _NOT_OF_SHORTS.get(family, ["PROD"])]
    name, ufunc = _REDUCTIONS[op] if 0 <= op < len(_REDUCTIONS) else (str(op), np.add)
    if name not in allowed:
        raise not_supported(
            f"op is {name}; allowed for {NAMES[dtype]} on {family}: {', '.join(allowed)}"
        )
    return dtype, name, Reduction(ufunc, numpy_type(dtype))
