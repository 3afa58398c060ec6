"""The values of aclDataType."""

import enum
from typing import Self


class Category(enum.IntEnum):
    """Ordered as type promotion orders them."""

    BOOL = 0
    INTEGER = 1
    FLOATING = 2
    COMPLEX = 3
    OTHER = 4


class DType(enum.IntEnum):
    """`storage` is the NumPy type that holds one element: raw bits where NumPy has no match."""

    bits: int
    itemsize: int
    category: Category
    storage: str

    def __new__(cls, code: int, bits: int = 0, category: int = 0, storage: str = "") -> Self:
        member = int.__new__(cls, code)
        member._value_ = code
        member.bits = bits
        member.itemsize = (bits + 7) // 8
        member.category = Category(category)
        member.storage = storage
        return member

    def __str__(self) -> str:
        return self.name

    UNDEFINED = -1, 8, Category.OTHER, "u1"
    FLOAT = 0, 32, Category.FLOATING, "f4"
    FLOAT16 = 1, 16, Category.FLOATING, "f2"
    INT8 = 2, 8, Category.INTEGER, "i1"
    INT32 = 3, 32, Category.INTEGER, "i4"
    UINT8 = 4, 8, Category.INTEGER, "u1"
    INT16 = 6, 16, Category.INTEGER, "i2"
    UINT16 = 7, 16, Category.INTEGER, "u2"
    UINT32 = 8, 32, Category.INTEGER, "u4"
    INT64 = 9, 64, Category.INTEGER, "i8"
    UINT64 = 10, 64, Category.INTEGER, "u8"
    DOUBLE = 11, 64, Category.FLOATING, "f8"
    BOOL = 12, 8, Category.BOOL, "?"
    STRING = 13, 8, Category.OTHER, "u1"
    COMPLEX64 = 16, 64, Category.COMPLEX, "c8"
    COMPLEX128 = 17, 128, Category.COMPLEX, "c16"
    BF16 = 27, 16, Category.FLOATING, "u2"
    INT4 = 29, 4, Category.OTHER, "u1"
    UINT1 = 30, 1, Category.OTHER, "u1"
    COMPLEX32 = 33, 32, Category.COMPLEX, "u4"
    HIFLOAT8 = 34, 8, Category.FLOATING, "u1"
    FLOAT8_E5M2 = 35, 8, Category.FLOATING, "u1"
    FLOAT8_E4M3FN = 36, 8, Category.FLOATING, "u1"
    FLOAT8_E8M0 = 37, 8, Category.FLOATING, "u1"
    FLOAT6_E3M2 = 38, 6, Category.FLOATING, "u1"
    FLOAT6_E2M3 = 39, 6, Category.FLOATING, "u1"
    FLOAT4_E2M1 = 40, 4, Category.FLOATING, "u1"
    FLOAT4_E1M2 = 41, 4, Category.FLOATING, "u1"


_BY_CODE = {dtype.value: dtype for dtype in DType}


def dtype_of(code: int) -> DType:
    return _BY_CODE.get(code, DType.UNDEFINED)


def dtypes(names: str) -> frozenset[DType]:
    """The set that a space-separated list names."""
    return frozenset(DType[name] for name in names.split())
