"""Corners of the functions that answer from descriptors alone."""

import ctypes

import pytest
from support.library import ND, Acl

from aclnn_emu._base.dtypes import DType

NZ, NZ_16, NZ_32, NZ_8 = 29, 50, 51, 54


@pytest.mark.parametrize(("given", "answer"), [(47, 47), (NZ_8, NZ_8), (31, -1), (99, -1)])
def test_a_format_without_a_name_in_acl_reads_as_undefined(acl, given, answer):
    assert acl.ask("aclGetFormat", acl.describe(0, [2], "FLOAT", form=given)) == answer


def test_a_null_description_has_an_empty_name_and_no_error(acl):
    assert (acl.aclGetTensorDescName(None), acl.rules) == (b"", [])


@pytest.mark.parametrize("null", range(8))
def test_compressing_a_weight_with_a_null_argument(acl, null):
    room = (ctypes.c_int64 * 8)(1, 4)
    arguments = [room, acl.aclCreateIntArray(room, 2), *[room] * 6]
    arguments[null] = None
    assert acl.aclnnTransSparse4to2Para(*arguments) == 561103


def storage_after_cast(acl, tensor, form, additional):
    sizes, count, actual = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64(), ctypes.c_int()
    results = map(ctypes.byref, (sizes, count, actual))
    status = acl.aclnnNpuFormatCastCalculateSizeAndFormat(tensor, form, additional, *results)
    return status or (sizes[: count.value], actual.value)


@pytest.mark.parametrize(
    ("soc", "dtype", "additional", "expected", "warns"),
    [
        ("A2", "FLOAT", "INT16", ([3, 2, 16, 16], NZ), False),
        ("A2", "FLOAT", "INT64", ([10, 2, 16, 4], NZ), False),
        ("A2", "INT8", "FLOAT4_E2M1", 161002, False),
        ("950", "INT8", "INT16", ([3, 2, 16, 16], NZ_16), False),
        ("950", "FLOAT", "FLOAT8_E4M3FN", ([2, 2, 16, 32], NZ_32), False),
        ("950", "FLOAT", "HIFLOAT8", ([2, 2, 16, 32], NZ_32), True),
    ],
)
def test_the_other_operand_sets_the_width_of_tiles(soc, dtype, additional, expected, warns):
    acl = Acl(soc=soc)
    tensor = acl.describe(0, [17, 40], dtype)
    assert storage_after_cast(acl, tensor, NZ, DType[additional]) == expected
    assert ("operator.unspecified" in acl.rules) == warns


@pytest.mark.parametrize(
    ("soc", "dtype", "form", "width", "status"),
    [
        ("950", "FLOAT", NZ_8, 8, 361001),
        ("A2", "FLOAT", NZ_8, 8, 361001),
        ("950", "FLOAT4_E1M2", NZ, 64, 161002),
    ],
)
def test_tiles_that_have_no_way_back(soc, dtype, form, width, status):
    acl = Acl(soc=soc)
    tensor = acl.describe(0, [16, width], dtype, storage=[1, 1, 16, width], form=form)
    assert storage_after_cast(acl, tensor, ND, -1) == status
