"""Converts between a plain format and the private ones, in which the cube unit reads."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.relabelling import require_format_of_rank

BUFFER_TYPES = kit.FLOATS | kit.dtypes("INT8 UINT8 INT32 UINT32")
_LOW_BIT_FLOATS = kit.dtypes("FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT4_E1M2")
REGISTER_TYPES = BUFFER_TYPES - {DType.UINT32} | _LOW_BIT_FLOATS
_TYPES = {"*": BUFFER_TYPES, "950": BUFFER_TYPES | REGISTER_TYPES}
TILED_RANKS = range(2, 7)
# For each private format, the plain ones that it converts to and from.
PLAIN_FORMATS = {
    "FRACTAL_NZ": ("ND", "NCL", "NCHW", "NCDHW"),
    "NC1HWC0": ("NCHW", "NHWC"),
    "NDC1HWC0": ("NCDHW", "NDHWC"),
    "FRACTAL_Z": ("NCHW", "HWCN"),
    "FRACTAL_Z_3D": ("NCDHW", "DHWCN"),
}
# Register kernels: the named widths that elements of so many bits go to: trans_data_binary.json.
_WIDTHS_TO_TILE = {4: (32,), 32: (16, 32)}
# Register kernels: the dtypes that come back from FRACTAL_NZ, and from which named widths.
_WIDTHS_TO_UNTILE = {
    DType.FLOAT4_E2M1: (32,),
    **dict.fromkeys(kit.dtypes("FLOAT8_E4M3FN FLOAT16 BF16"), ()),
    **dict.fromkeys(kit.dtypes("INT8 UINT8"), (16, 32)),
    **dict.fromkeys(kit.dtypes("INT32 FLOAT"), (2, 4, 16, 32)),
}


def is_tiled(tensor: TensorInfo) -> bool:
    return tensor.format == kit.FRACTAL_NZ or tensor.format in kit.WIDTH_BY_FORMAT


def packing_of(
    private: str, plain: str, tensor: TensorInfo, width: int
) -> kit.Tiles | kit.ImageBlocks | kit.FilterBlocks:
    """How the elements of `tensor`, whose axes are those of `plain`, lie in `private`."""
    is_matrix = private.startswith("FRACTAL_NZ")
    if tensor.rank < 2 if is_matrix else tensor.rank != len(plain):
        needed = "at least 2" if is_matrix else len(plain)
        raise invalid(f"{tensor.name} is {tensor}; {plain} and {private} need {needed} dimensions")
    if is_matrix:
        return kit.Tiles(tensor.shape, tensor.dtype.bits, False, width)
    kind = kit.FilterBlocks if private.startswith("FRACTAL") else kit.ImageBlocks
    return kind(tensor.shape, plain, width)


def require_tiled_storage(tensor: TensorInfo) -> None:
    """What the register kernels ask of a tensor that they take out of its tiles."""
    storage = tensor.storage_shape
    width = kit.WIDTH_BY_FORMAT.get(tensor.format) or kit.usual_width(tensor.dtype.bits)
    if len(storage) - 2 not in TILED_RANKS or 0 in storage or storage[-1] != width:
        given = f"{tensor.name} has storage shape {list(storage)}"
        raise invalid(f"{given}; it needs 4 to 8 sizes, none of them 0, and {width} as the last")


def _check_tiling(plain: TensorInfo, tiled: TensorInfo) -> None:
    width = kit.WIDTH_BY_FORMAT.get(tiled.format)
    formats = ("ND",) if plain.dtype is DType.INT32 and not width else ("ND", "NCL")
    if plain.format_name not in formats and (width or plain.dtype.bits > 8):
        allowed = " or ".join(formats)
        raise invalid(f"srcTensor has format {plain.format_name}; for {plain.dtype}: {allowed}")
    if width:
        if width not in _WIDTHS_TO_TILE.get(plain.dtype.bits, ()):
            raise kit.refused(f"{plain.dtype} cannot be converted to {tiled.format_name}")
        return
    kit.require_dtype(plain.name, plain.dtype, REGISTER_TYPES, family="")
    ranks = range(2, 4) if plain.dtype is DType.INT32 else TILED_RANKS
    if plain.rank not in ranks or len(tiled.storage_shape) - 2 not in ranks:
        given = f"srcTensor is {plain} and dstTensor has storage shape {list(tiled.storage_shape)}"
        raise invalid(f"{given}; allowed ranks: 2 to {ranks[-1]}, and 4 to {ranks[-1] + 2}")


def _check_untiling(plain: TensorInfo, tiled: TensorInfo) -> None:
    require_tiled_storage(tiled)
    width, storage = tiled.storage_shape[-1], tiled.storage_shape
    if plain.rank < 2 or storage != kit.tiled_shape(plain.shape, plain.dtype.bits, width):
        raise invalid(f"dstTensor is {plain}, which srcTensor's tiles {list(storage)} do not hold")
    widths = _WIDTHS_TO_UNTILE.get(tiled.dtype)
    if widths is None or (tiled.format != kit.FRACTAL_NZ and width not in widths):
        raise invalid(f"{tiled.dtype} cannot be converted from {tiled.format_name}")


def _plain_and_private(
    source: TensorInfo, target: TensorInfo, chip: kit.Chip
) -> tuple[TensorInfo, TensorInfo]:
    for plain, private in ((source, target), (target, source)):
        name = private.format_name
        if chip.has_register_kernels:
            name = "FRACTAL_NZ" if is_tiled(private) else ""
        if plain.format_name in PLAIN_FORMATS.get(name, ()):
            return plain, private
    error = kit.refused if chip.has_register_kernels else invalid
    raise error(f"{chip.family} cannot convert {source.format_name} to {target.format_name}")


def _width_of(private: TensorInfo, chip: kit.Chip) -> int:
    bits, last = private.dtype.bits, private.storage_shape[-1:]
    if chip.has_buffer_kernels and bits == 32 and last == (16,):
        return 16
    return kit.WIDTH_BY_FORMAT.get(private.format) or kit.usual_width(bits)


def _as_stored(
    source: TensorInfo, target: TensorInfo, chip: kit.Chip, planning: kit.Planning
) -> tuple[TensorInfo, TensorInfo]:
    """The plain tensor gives both their shape; the private one's own view counts for nothing."""
    # From tiles, the 950 forgets this check, and can permute: aclnn_npu_format_cast.cpp.
    may_permute = chip.has_register_kernels and is_tiled(source) and not target.packing
    is_free = may_permute and target.last_element < target.size
    kit.require_contiguous(source, None if is_free else target)
    plain, private = _plain_and_private(source, target, chip)
    if chip.has_register_kernels:
        (_check_tiling if plain is source else _check_untiling)(plain, private)
    kit.require_result_dtype(target, source.dtype)
    packing = packing_of(private.format_name, plain.format_name, plain, _width_of(private, chip))
    if plain is target:
        require_format_of_rank(plain, plain.rank)
        require_format_of_rank(private, len(private.storage_shape))
    kit.stop_if_empty(plain)
    if plain.dtype.bits == 4 and plain.shape[-1] % 2:  # transdata_tiling_arch35.cpp
        planning.warn_of_product(f"{plain.name} is {plain}, but a card takes rows of whole bytes")
    view: tuple[Shape, Shape, int] = plain.shape, kit.row_major(plain.shape), private.offset
    layout = kit.Layout(*view, private.dtype, private.format, private.storage_shape)
    if private is target and target.shape != plain.shape:
        planning.redescribed = layout
    stored = planning.rebind(private.name, layout.packed_as(packing)).as_bits()
    return (plain.as_bits(), stored) if plain is source else (stored, plain.as_bits())


@op(
    "aclnnNpuFormatCast",
    "aclnn_npu_format_cast.h",
    Input("srcTensor", _TYPES, promotes=False, alias="source"),
    Output("dstTensor", _TYPES, alias="target"),
    checks=[kit.only_on(kit.SINCE_A2), kit.provide(("source", "target"), _as_stored)],
    widens=False,
    copies="source",
    products=kit.SINCE_A2,
)
def npu_format_cast(source: Array) -> Array:
    """Converts to or from FRACTAL_NZ; on A2 and A3 also NC1HWC0, FRACTAL_Z and their 3-D kin."""
    return source
