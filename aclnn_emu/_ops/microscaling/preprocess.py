"""Lays out an MXFP4 weight for products with MXFP8 activations."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling.scales import BLOCK, E8M0, scale_shape
from aclnn_emu._ops.quantization.operands import as_dense
from aclnn_emu._ops.relabelling import format_fits

_FLOAT4 = {DType.FLOAT4_E2M1}
_SCALES = "weightScale", "outWeightScale"
_SCALE_FORMATS = "ND NCL NCHW"


def _require_same_storage(source: TensorInfo, out: TensorInfo | None) -> None:
    if out and out.storage_shape != source.storage_shape:
        given = f"{out.name} has storage shape {list(out.storage_shape)}"
        raise invalid(f"{given}; it must be that of {source.name}, {list(source.storage_shape)}")


def _check_others(
    weight: TensorInfo,
    offset: TensorInfo | None,
    bias: TensorInfo | None,
    xDtype: DType,
    xScaleDtype: DType,
    outOffset: TensorInfo | None,
    outBias: TensorInfo | None,
) -> None:
    if (xDtype, xScaleDtype) != (DType.FLOAT8_E4M3FN, DType.FLOAT8_E8M0) or offset or outOffset:
        raise invalid("xDtype must be FLOAT8_E4M3FN and xScaleDtype FLOAT8_E8M0, with no offsets")
    if bias and not outBias:
        raise kit.missing("outBiasOptional")
    if bias:
        rows = weight.shape[:-2] or (1,) * (bias.rank > 1)
        kit.require_shape(bias, (*rows, weight.shape[-1]))
        kit.require_same_shape(bias, outBias)
        kit.require_same_dtype(bias, outBias)
        kit.require_same_format(bias, outBias)
        kit.require_contiguous(bias, outBias)
        _require_same_storage(bias, outBias)


def _scale_shape(weight: TensorInfo, weightScale: TensorInfo) -> kit.Shape:
    """The scales are only copied, so they may be those of another number of experts."""
    return *weightScale.shape[: weight.rank - 2], *scale_shape(weight.shape[-2:], -2)


def _scale_is_transposed(weightScale: TensorInfo) -> None:
    sizes, strides = weightScale.shape[-3:-1], weightScale.strides[-3:-1]
    if len(sizes) == 2 and strides[1] != strides[0] * sizes[0]:
        raise invalid(
            f"weightScale has strides {list(weightScale.strides)}; it must be a transposed view"
        )


def _as_dense_bytes(scale: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """weight_quant_preprocess_registry.cpp copies the scales as they lie, whatever the strides."""
    layout = as_dense(scale, scale.shape, scale.storage_shape).layout
    return planning.rebind(scale.name, layout).as_bits()


def _tiled_output(weight: TensorInfo, outWeight: TensorInfo, planning: kit.Planning) -> TensorInfo:
    if not weight.is_transposed:
        raise invalid(f"weight has strides {list(weight.strides)}; it must be a transposed view")
    tiles = kit.Tiles(weight.shape, weight.dtype.bits, True, BLOCK)
    if outWeight.storage_shape != tiles.storage_shape:
        raise invalid(f"the storage shape of outWeight must be {list(tiles.storage_shape)}")
    if weight.shape[-2] % 2:  # transdata_tiling_arch35.cpp counts whole bytes
        planning.warn_of_product(f"weight is {weight}; a card misreads an odd number of rows")
    planning.note_rewritten(weight, "swaps its last two sizes")
    return planning.rebind(outWeight.name, outWeight.packed_as(tiles)).as_bits()


@op(
    "aclnnWeightQuantPreprocess",
    "",
    Input("weight", _FLOAT4, ranks=(2, 3), formats="ND NCL", promotes=False),
    Input("weightScale", E8M0, formats=_SCALE_FORMATS, shape=_scale_shape, promotes=False),
    Input("weightOffsetOptional", optional=True, promotes=False, alias="offset"),
    Input("biasOptional", mx.HALVES, formats="ND", optional=True, promotes=False, alias="bias"),
    kit.DataType("xDtype", const=True),
    kit.DataType("xScaleDtype", const=True),
    kit.Value("kGroupSize", choices=[BLOCK], const=True),
    Output("outWeight", _FLOAT4, formats="FRACTAL_NZ_C0_32", shape="weight"),
    Output("outWeightScale", E8M0, formats=_SCALE_FORMATS, shape="weightScale"),
    Output("outWeightOffsetOptional", optional=True, alias="outOffset"),
    Output("outBiasOptional", optional=True, alias="outBias"),
    checks=[
        mx.ON_950,
        kit.not_empty("weight", "weightScale"),
        _check_others,
        _scale_is_transposed,
        kit.provide("outWeight", _tiled_output),
        kit.given(_require_same_storage, *_SCALES),
        format_fits("weight"),
        kit.provide("weight", lambda weight: weight.as_bits()),
        *(kit.provide(name, kit.given(_as_dense_bytes, name)) for name in _SCALES),
    ],
    promotion=kit.in_float,
    products="950",
    may_alias="weightScale bias",
)
def preprocess_weight(
    weight: Array, weightScale: Array, bias: Array | None
) -> tuple[Array, Array, None, Array | None]:
    """Puts the weight into tiles that are 32 elements wide, and copies its scales and bias."""
    return weight, weightScale, None, bias
