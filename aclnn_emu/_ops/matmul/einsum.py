"""The two contractions that the vendor's einsum knows."""

import re

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, invalid, op

_OUTER, _BATCHED = "a,b->ab", "abcd,abced->abce"
_UNSIGNED = kit.dtypes("UINT16 UINT32 UINT64")
_OLDER = kit.dtypes("FLOAT16 INT16 INT32 INT64") | _UNSIGNED
_TYPES = {"*": _OLDER | {DType.FLOAT}, "310P": _OLDER, "310B": _OLDER, "910": _OLDER}


def _known_equation(equation: str | None, tensors: tuple[TensorInfo, ...]) -> str:
    """In the letters from a on."""
    if equation is None:
        raise kit.missing("equation")
    letters = list(dict.fromkeys(re.findall("[A-Za-z]", equation)))
    renamed = equation.translate({ord(old): ord("a") + at for at, old in enumerate(letters)})
    if renamed not in (_OUTER, _BATCHED):
        raise invalid(f"equation is {equation!r}; allowed, in any letters: {_OUTER}, {_BATCHED}")
    if len(tensors) != 2:
        raise invalid(f"tensors has {len(tensors)} members; it must have 2")
    if renamed == _BATCHED:
        kit.require_not_empty(tensors)
    return renamed


def _shapes(equation: str, tensors: tuple[TensorInfo, ...], output: TensorInfo) -> None:
    """The vendor leaves the last two sizes of the output to its final copy."""
    *terms, result = re.split(",|->", equation)
    sizes: dict[str, int] = {}
    for term, tensor in zip(terms, tensors, strict=True):
        pairs = zip(term, tensor.shape, strict=False)
        if tensor.rank != len(term) or any(sizes.setdefault(*pair) != pair[1] for pair in pairs):
            raise invalid(f"tensors are {tensors[0]} and {tensors[1]}, unfit for {equation}")
    shape = tuple(sizes[letter] for letter in result)
    if output.rank != len(shape) or output.shape[:-2] != shape[:-2]:
        kit.require_shape(output, shape)
    kit.require_result_shape(output, shape)


def _has_products(output: TensorInfo, chip: kit.Chip) -> None:
    """The check is that of broadcast_tiling.cpp, which the AI CPU's dtypes never reach."""
    if chip.has_register_kernels and not output.size and output.dtype not in _UNSIGNED:
        raise kit.refused(f"output is {output}; on {chip.family} it cannot be empty")


@op(
    "aclnnEinsum",
    "aclnn_einsum.h",
    kit.InputList("tensors", _TYPES, formats="ND"),
    kit.Text("equation"),
    Output("output", _TYPES),
    checks=[
        kit.provide("equation", _known_equation),
        kit.same_dtype("tensors", "output"),
        _shapes,
        _has_products,
    ],
    products=kit.SINCE_A2_AND_310P,
)
def einsum(tensors: list[Array], equation: str, promoted: DType) -> Array:
    """a,b->ab or abcd,abced->abce; the second multiplies integers as FLOAT16."""
    vectors, others = tensors
    if equation == _OUTER:
        return np.outer(vectors, others)
    if promoted.category is kit.Category.FLOATING:
        sums: Array = (others @ vectors[..., None])[..., 0]
        return sums
    product = kit.rounded(others, DType.FLOAT16) @ kit.rounded(vectors, DType.FLOAT16)[..., None]
    return kit.rounded(product[..., 0], DType.FLOAT16)
