"""The two contractions that the vendor's einsum knows."""

import re

import numpy as np

from aclnn_emu._base.products import SINCE_A2_AND_310P
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    Category,
    DType,
    InputList,
    Output,
    Shape,
    Text,
    dtypes,
    invalid,
    missing,
    not_empty,
    op,
    rounded,
    same_dtype,
)

_OUTER, _BATCHED = "a,b->ab", "abcd,abced->abce"
_OLDER = dtypes("FLOAT16 INT16 INT32 INT64 UINT16 UINT32 UINT64")
_TYPES = {"*": _OLDER | {DType.FLOAT}, "310P": _OLDER, "310B": _OLDER, "910": _OLDER}


def _known_equation(a: Arguments) -> None:
    if a.equation is None:
        raise missing("equation")
    letters = list(dict.fromkeys(re.findall("[A-Za-z]", a.equation)))
    renamed = a.equation.translate({ord(old): ord("a") + at for at, old in enumerate(letters)})
    if renamed not in (_OUTER, _BATCHED):
        raise invalid(f"equation is {a.equation!r}; allowed, in any letters: {_OUTER}, {_BATCHED}")
    if len(a.tensors) != 2:
        raise invalid(f"tensors has {len(a.tensors)} members; it must have 2")
    a.equation = renamed
    if renamed == _BATCHED:
        not_empty("tensors")(a)


def _output_shape(a: Arguments) -> Shape:
    *terms, result = re.split(",|->", a.equation)
    sizes: dict[str, int] = {}
    for term, tensor in zip(terms, a.tensors, strict=True):
        pairs = zip(term, tensor.shape, strict=False)
        if tensor.rank != len(term) or any(sizes.setdefault(*pair) != pair[1] for pair in pairs):
            raise invalid(f"tensors are {a.tensors[0]} and {a.tensors[1]}, unfit for {a.equation}")
    return tuple(sizes[letter] for letter in result)


@op(
    "aclnnEinsum",
    "aclnn_einsum.h",
    InputList("tensors", _TYPES, formats="ND"),
    Text("equation"),
    Output("output", _TYPES, shape=_output_shape),
    rules=[_known_equation, same_dtype("tensors", "output")],
    products=SINCE_A2_AND_310P,
)
def einsum(tensors: list[Array], equation: str, *, promoted: DType) -> Array:
    """a,b->ab or abcd,abced->abce; the second multiplies integers as FLOAT16."""
    vectors, others = tensors
    if equation == _OUTER:
        return np.outer(vectors, others)
    if promoted.category is Category.FLOATING:
        sums: Array = (others @ vectors[..., None])[..., 0]
        return sums
    product = rounded(others, DType.FLOAT16) @ rounded(vectors, DType.FLOAT16)[..., None]
    return rounded(product[..., 0], DType.FLOAT16)
