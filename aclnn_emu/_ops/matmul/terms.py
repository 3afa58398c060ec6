"""The two terms of beta * self + alpha * (left @ right), and how a card joins them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import FLOAT32, CubeMath
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo
from aclnn_emu._ops.matmul.multiplication import Product

EPSILON = float(np.finfo(np.float32).eps)
Factor = kit.ScalarInfo | float


def is_zero(factor: Any, negligible: float = EPSILON) -> bool:
    value = kit.number(factor) if isinstance(factor, kit.ScalarInfo) else factor
    return bool(abs(value) <= negligible)


def is_one(factor: Factor) -> bool:
    return is_zero((kit.number(factor) if isinstance(factor, kit.ScalarInfo) else factor) - 1)


class Sum(NamedTuple):
    """A term whose factor is zero may not be read; then it can hold NaN, or nothing yet."""

    addend: TensorInfo
    left: TensorInfo
    right: TensorInfo
    out: TensorInfo
    skips_product: bool  # if alpha is zero
    scales_lone_addend: bool  # without a product, even by zero
    negligible: float  # the largest factor that counts as zero
    is_one_kernel: bool  # that of gemm_v3_base_kernel.h, which reads the addend whatever beta is
    narrow_terms: tuple[DType, DType] | None  # in which the addend and the product are scaled

    def has_product(self, alpha: Any) -> bool:
        is_skipped = self.skips_product and is_zero(alpha, self.negligible)
        return bool(self.left.size and self.right.size) and not is_skipped

    def of(
        self,
        launch: kit.Launch,
        addend: Array,
        beta: Any,
        alpha: Any,
        multiply: Callable[[], Array],
    ) -> Any:
        is_alone = not self.has_product(alpha)
        is_scaled_anyway = is_alone and self.scales_lone_addend
        is_ignored = is_zero(beta, self.negligible) and not is_scaled_anyway
        if is_ignored and self.addend is not self.out:
            launch.unused(self.addend.name)
        if is_ignored and self.is_one_kernel and not np.isfinite(addend).all():
            given = f"{self.addend.name} holds NaN or infinity"
            launch.warn_of_product(f"{given}; with cubeMathType 4 a beta of 0 does not hide that")
        scaled: Any = np.float32(0) if is_ignored else kit.convert(addend, FLOAT32) * beta
        if self.narrow_terms:
            scaled = kit.rounded(scaled, self.narrow_terms[0])
        if is_alone:
            launch.unused(self.left.name, self.right.name)
            return scaled
        result = multiply()
        result *= alpha
        result = np.add(result, scaled, out=result if scaled.ndim <= result.ndim else None)
        if self.narrow_terms and (is_ignored or len(set(self.narrow_terms)) == 1):
            return kit.rounded(result, self.narrow_terms[1])
        return result


USUAL_SUM = {
    "scales_lone_addend": True,
    "negligible": EPSILON,
    "is_one_kernel": False,
    "narrow_terms": None,
}


def has_halves(total: Sum) -> bool:
    return total.left.dtype is total.right.dtype is not DType.FLOAT


def has_bias(total: Sum, alpha: Factor, beta: Factor, chip: kit.Chip) -> bool:
    """One unscaled row, which the product's kernel adds itself: matmul_util.cpp."""
    addend, left, out = total.addend, total.left, total.out
    is_one_matrix = out.rank == 2 and left.shape[:-2] in ((), (1,))
    if not (is_one_matrix and addend.shape in (out.shape[1:], (1, out.shape[1]))):
        return False
    if chip.has_split_cores:
        is_fit = (left.dtype, addend.dtype) != (DType.BF16, DType.FLOAT16)
    else:  # a deep product is split along k instead
        is_deep = left.shape[-1] // 8 >= max(out.shape)
        is_fit = has_halves(total) and addend.dtype is left.dtype and not is_deep
    return is_fit and is_one(alpha) and is_one(beta)


def plan_one_kernel(
    total: Sum, result_shape: Shape, alpha: Factor, beta: Factor, cubeMathType: int, chip: kit.Chip
) -> Sum:
    """The A2 has one for factors of 16 bits: aclnn_addmm.cpp, gemm_v3_infershape.cpp."""
    addend, out, shape = total.addend, total.out, result_shape
    if not (chip.has_buffer_kernels and has_halves(total) and total.has_product(alpha)):
        return total
    is_asked, is_alike = cubeMathType == CubeMath.USE_FP32_ADD, addend.dtype is total.left.dtype
    is_wide = out.dtype is DType.FLOAT and (is_alike or addend.dtype is DType.FLOAT)
    widens = is_wide and not is_zero(beta) and (is_asked or addend.shape == shape)
    if not (widens or (is_asked and is_alike)):
        return total
    if not addend.rank or kit.broadcast(addend.shape, shape) != shape:
        needs = f"a dimension or more, and to broadcast to {list(shape)}"
        raise kit.refused(f"{addend.name} is {addend}; with cubeMathType 4 it needs {needs}")
    return total._replace(is_one_kernel=True)


def with_narrow_terms(total: Sum, product: Product, widens_addend: bool) -> Sum:
    """Each term is scaled in a dtype of its own, and a FLOAT result shows that."""
    addend = DType.FLOAT if widens_addend else total.addend.dtype
    other = total.left.dtype if total.is_one_kernel else product.cube.result
    if total.out.dtype is not DType.FLOAT or addend is other is DType.FLOAT:
        return total
    return total._replace(narrow_terms=(addend, other))


def plan_terms(total: Sum, product: Product, alpha: Factor, chip: kit.Chip) -> Sum:
    """Since the A2, factors of 16 bits widen the addend first: aclnn_addmm.cpp."""
    is_summed = total.has_product(alpha) or not total.scales_lone_addend
    widens_addend = chip.has_split_cores and has_halves(total) and is_summed
    return with_narrow_terms(total, product, widens_addend)
