"""Multiplies each group of rows by its expert's weight, in any of the vendor's quantisations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.experts.groups import Groups
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.experts.operands import Tensors, listed
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo
from aclnn_emu._ops.matmul.multiplication import multiply
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import spread
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.packed import unpacked_scale
from aclnn_emu._ops.quantization.products import dequantized, exact_product, expanded_product

WIDE_BLOCK = 128  # of FP8 operands with FLOAT scales along k
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": partial(np.maximum, 0),
    "gelu": partial(curves.gelu, approximate=True),
    "fastgelu": partial(curves.swish, scale=1.702),
    "silu": curves.swish,
}

_Value = TypeVar("_Value", covariant=True)
Arrays = Array | Sequence[Array] | None
Weights = kit.Matrices | Sequence[kit.Matrices]


class Factors(NamedTuple, Generic[_Value]):
    """All but the last belong to the weight, and are stacked or listed as it is."""

    bias: _Value | None = None
    scale: _Value | None = None
    offset: _Value | None = None
    antiquant_scale: _Value | None = None
    antiquant_offset: _Value | None = None
    token_scale: _Value | None = None


class Product(NamedTuple):
    """What the dtypes and shapes say about how to multiply."""

    experts: int
    is_stacked: bool  # one tensor has all weights; else a list does
    is_integral: bool
    is_shifted: bool  # INT8 by INT4: if there is a bias, x is less 8, and the bias makes up for it
    block: int = 0  # the rows of a weight that share a scale, unless its shape tells
    scales_x_by_expert: bool = False

    def of(self, values: Any, expert: int) -> Any:
        members = listed(values)
        return (members[0][expert] if self.is_stacked else members[expert]) if members else None

    def by_group(
        self, x: Array, weights: Weights, factors: Factors[Arrays], groups: Groups
    ) -> Iterator[Array]:
        for expert, rows in groups:
            yield self.of_expert(x[rows], weights, factors, expert, rows)

    def of_expert(
        self, x: Array, weights: Weights, factors: Factors[Arrays], expert: int, rows: slice
    ) -> Array:
        own = [self.of(each, expert) for each in factors[:-1]]
        where = expert if self.scales_x_by_expert else rows
        tokens = (each[where] for each in listed(factors.token_scale))
        return self.multiply(x, self.of(weights, expert), Factors(*own, *tokens))

    def multiply(self, x: Array, weight: kit.Matrices, factors: Factors[Array]) -> Array:
        """As float32, or as int32 if the operands are integers and nothing scales them."""
        bias, scale, offset, along_k, weight_offset, token_scale = factors
        if not len(x):
            return np.empty((0, weight.shape[-1]), np.float32 if scale is not None else np.int8)
        x = kit.convert(x, FLOAT32)
        if token_scale is not None and self.block:
            x, token_scale = x * self._spread(token_scale, 1, x.shape[1]), None
        if scale is not None and (self.block or (scale.ndim == 2 and len(scale) > 1)):
            along_k, scale = unpacked_scale(scale), None
        is_less = self.is_shifted and bias is not None
        sums = self._sums(x - 8 if is_less else x, weight, along_k, weight_offset)
        tokens = None if token_scale is None else np.reshape(token_scale, (-1, 1))
        if self.is_shifted:
            values = dequantized(sums, bias, scale)
            values += 0 if offset is None else x.sum(1, keepdims=True) * offset
            return dequantized(values, None, tokens)
        if scale is None and tokens is None:
            return sums if bias is None else np.add(sums, kit.widened(bias), out=sums)
        return dequantized(sums, bias, scale, tokens)

    def _spread(self, scale: Array, axis: int, length: int) -> Array:
        return spread(
            scales.unpaired(scale, axis) if scale.ndim == 3 else scale, axis, self.block, length
        )

    def _sums(
        self, x: Array, weight: kit.Matrices, scale: Array | None, offset: Array | None
    ) -> Array:
        depth, columns = weight.shape
        if not (depth and columns):
            return np.zeros((len(x), columns), np.int32 if self.is_integral else np.float32)
        if scale is None and weight.stored.dtype == FLOAT32 and not weight.packing:
            return multiply(x, weight.stored)  # with nothing to convert, pieces only cost time
        if scale is None:
            return exact_product(x, weight) if self.is_integral else expanded_product(x, weight)
        if scale.ndim == 3:
            scale = scales.unpaired(scale, 0)
        elif self.block == WIDE_BLOCK:
            scale = spread(scale, 1, WIDE_BLOCK, columns)
        group = self.block or (depth // len(scale) if scale.ndim == 2 else 0)
        return expanded_product(x, weight, scale, offset, group)


def blocks_of(size: int, block: int) -> int:
    return -(-size // block)


def _shapes(role: str, tensor: TensorInfo, x: DType, weight: TensorInfo, block: int) -> list[Shape]:
    """Those that a factor of one expert may have."""
    depth, columns = weight.shape[-2:]
    if role in ("bias", "offset"):
        return [(columns,) if role == "bias" else (1, columns)]
    if block == WIDE_BLOCK:
        return [(blocks_of(depth, block), blocks_of(columns, block))]
    if block and x in kit.FLOATS:
        return [(blocks_of(depth, block), columns)]
    if block:
        return [scales.scale_shape((depth, columns), 0)]
    if role == "scale" and weight.dtype is not DType.INT4:
        return [(columns,), (1, columns), (1,), ()]
    rows = tensor.shape[-2] if tensor.rank == weight.rank else 0
    return [(columns,), (rows if rows and not depth % rows else 1, columns)]


def _block(x: DType, weight: TensorInfo, factors: Factors[Tensors]) -> int:
    scale, tokens = listed(factors.scale or factors.antiquant_scale), listed(factors.token_scale)
    if scale and scale[0].dtype is DType.FLOAT8_E8M0:
        return scales.BLOCK
    has_blocks = scale and tokens and (scale[0].rank, tokens[0].rank) == (weight.rank, 2)
    return WIDE_BLOCK if has_blocks and x in casts.FLOAT8 else 0


def _tokens_fit(tensor: TensorInfo, x: TensorInfo, product: Product) -> Product:
    rows, depth = ARGUMENTS.rank(x, 2)
    if product.block:
        is_wide = product.block == WIDE_BLOCK
        shape = (rows, blocks_of(depth, WIDE_BLOCK)) if is_wide else scales.scale_shape(x.shape)
        ARGUMENTS.shape(tensor, shape)
        return product
    by_expert = [(product.experts,), (product.experts, 1)] if x.dtype in casts.FLOAT8 else []
    ARGUMENTS.shape(tensor, (rows,), (rows, 1), *by_expert)
    return product._replace(
        scales_x_by_expert=tensor.shape in by_expert and tensor.shape != (rows,)
    )


def plan_product(x: TensorInfo, weight: Tensors, factors: Factors[Tensors]) -> Product:
    """Checks the factors' shapes. Their dtypes, and the sizes of x, are the caller's to check."""
    weights = listed(weight)
    first, count = weights[0], len(weights)
    for each in weights:
        ARGUMENTS.rank(each, *([2, 3] if count == 1 else [2]))
    batch, block = first.shape[:-2], _block(x.dtype, first, factors)
    for role, value in zip(factors._fields[:-1], factors, strict=False):
        if tensors := listed(value):
            ARGUMENTS.within(
                f"the length of the list of {tensors[0].name}", len(tensors), count, count
            )
        for tensor, own in zip(tensors, weights, strict=False):
            shapes = _shapes(role, tensor, x.dtype, own, block)
            ARGUMENTS.shape(tensor, *[batch + each for each in shapes])
    for pair in zip(
        listed(factors.antiquant_scale), listed(factors.antiquant_offset), strict=False
    ):
        kit.require_same_shape(*pair)
    is_shifted = (x.dtype, first.dtype) == (DType.INT8, DType.INT4)
    is_integral = x.dtype in (DType.INT8, DType.INT4)
    product = Product(batch[0] if batch else count, bool(batch), is_integral, is_shifted, block)
    if tokens := listed(factors.token_scale):
        ARGUMENTS.within(f"the length of the list of {tokens[0].name}", len(tokens), 1, 1)
        return _tokens_fit(tokens[0], x, product)
    return product


def result_shape(x: TensorInfo, weight: Tensors) -> Shape:
    """Of x by any of the weights, which must be alike."""
    kit.require_same_shape(weight)
    first = listed(weight)[0]
    message = f"x is {x} and {first.name} is {first}, which cannot be multiplied"
    ARGUMENTS.require(x.rank >= 2 and x.shape[-1] == first.shape[-2], message)
    return (*x.shape[:-1], first.shape[-1])
