"""A FLOAT weight as the sum of two BF16 ones, which the cube unit multiplies faster."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import multiply, product_shape

_LOW_SCALE = 1 / 256


def _check_scale(wLowScale: float) -> None:
    if not abs(wLowScale - _LOW_SCALE) <= 1e-7:
        raise invalid(f"wLowScale is {wLowScale}; it must be 1/256")


def _weights_lie_alike(wHigh: TensorInfo, wLow: TensorInfo, planning: kit.Planning) -> None:
    lies_so = wLow.is_transposed or (wLow.is_contiguous and 1 in wLow.shape)
    if wHigh.is_transposed and not lies_so:  # aclnn_matmul_emu_split_weight.cpp
        message = "wHigh is transposed, so a card reads wLow as transposed too"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnMatmulEmuSplitWeight",
    "",
    *(Input(name, {DType.BF16}, ranks=[2], formats="ND") for name in ("x", "wHigh", "wLow")),
    kit.Output(
        "y", {DType.FLOAT}, formats="ND", shape=kit.given(product_shape, "x", "wHigh"), const=True
    ),
    kit.Real("wLowScale", "float"),
    kit.Value("yDtype", "int8_t", choices=[DType.FLOAT]),
    checks=[
        _check_scale,
        kit.not_empty("x", "wHigh"),
        kit.same_shape("wHigh", "wLow"),
        kit.has_kernel("950"),
        _weights_lie_alike,
    ],
    products="950",
)
def split_weight_matmul(x: Array, wHigh: Array, wLow: Array, wLowScale: float) -> Array:
    """x @ (wHigh + wLowScale * wLow), in FLOAT."""
    return multiply(x, wHigh) + wLowScale * multiply(x, wLow)  # an infinity in x meets both
