"""The storage shape and the format that aclnnNpuFormatCast's output must have."""

from aclnn_emu._base.dtypes import dtype_of
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.shape import formats

_TYPES = formats.BUFFER_TYPES | formats.REGISTER_TYPES
_WHOLE_BYTES = {each for each in DType if not each.bits % 8} - kit.dtypes("UNDEFINED STRING")
_NARROW_PARTNERS = {each for each in _WHOLE_BYTES if each.bits in (8, 16)}
_OWN_DTYPE = -1
_FORMAT_BY_WIDTH = {width: form for form, width in kit.WIDTH_BY_FORMAT.items()}
# Register kernels: what a weight that packs its values in 32 bits may be multiplied with.
_PARTNERS = {
    DType.INT32: kit.dtypes("FLOAT16 BF16 INT8"),
    DType.FLOAT: kit.dtypes("FLOAT16 BF16 FLOAT8_E4M3FN HIFLOAT8 UINT8"),
}


def _declined(message: str) -> kit.Failure:
    """After this status, torch_npu turns to the single-operator compiler."""
    return kit.Failure(kit.Status.RUNTIME_ERROR, message)


def _register_tiles(source: TensorInfo, partner: DType, chip: kit.Chip) -> int:
    """Tiles are as wide as those of the other operand of the product; the format says so."""
    kit.require_dtype(source.name, source.dtype, formats.REGISTER_TYPES, chip.family)
    kit.require_not_empty(source)
    if source.dtype in _PARTNERS and not partner is source.dtype is DType.FLOAT:
        kit.require_dtype("additionalDtype", partner, _PARTNERS[source.dtype], chip.family)
    ranks = formats.TILED_RANKS if partner is source.dtype else range(2, 4)
    if source.rank not in ranks:
        raise invalid(f"srcTensor is {source}; allowed ranks with {partner}: 2 to {ranks[-1]}")
    if partner is not source.dtype:
        kit.require_dtype("additionalDtype", partner, _NARROW_PARTNERS, chip.family)
        return _FORMAT_BY_WIDTH[kit.usual_width(partner.bits)]
    if source.dtype in kit.FLOATS and source.shape[-2] == 1:
        raise invalid(f"srcTensor is {source}; its matrices need more than one row")
    return kit.FRACTAL_NZ


def _plain_shape(source: TensorInfo, plain: str, chip: kit.Chip) -> Shape:
    if plain == "ND":
        if chip.has_register_kernels:
            formats.require_tiled_storage(source)
            if source.format == kit.FRACTAL_NZ and source.dtype is DType.FLOAT4_E1M2:
                raise invalid(f"{source.dtype} cannot be converted from FRACTAL_NZ")
        elif source.format != kit.FRACTAL_NZ:
            raise invalid(f"srcTensor has format {source.format_name}, which {chip.family} lacks")
    elif source.rank != len(plain):
        raise _declined(f"srcTensor is {source}; {plain} needs {len(plain)} dimensions")
    # For NHWC alone, the vendor lists the sizes in another order.
    return tuple(source.shape[at] for at in (0, 3, 1, 2)) if plain == "NHWC" else source.shape


def storage_after_cast(
    source: TensorInfo, form: int, additional: int, chip: kit.Chip
) -> tuple[Shape, int]:
    """`additional` is the dtype of which 32 bytes make a row of a tile, or a block of channels."""
    kit.only_on(kit.SINCE_A2)(chip)
    kit.require_dtype(source.name, source.dtype, _TYPES, chip.family)
    if min(source.shape, default=0) < 0:
        raise invalid(f"srcTensor is {source}; a size cannot be negative")
    partner = source.dtype if additional == _OWN_DTYPE else dtype_of(additional)
    old, new = source.format_name, kit.FORMATS.get(form, str(form))
    if not (source.size or chip.has_register_kernels):
        raise _declined(f"srcTensor is {source}; it cannot be empty")
    is_tiled = formats.is_tiled(source) and old != "FRACTAL_NZ_C0_8"
    if new in (["ND"] if is_tiled else formats.PLAIN_FORMATS.get(old, ())):
        return _plain_shape(source, new, chip), form
    is_tiling = form == kit.FRACTAL_NZ
    is_foreign = is_tiling and old not in ("ND", "NCL") and partner is not source.dtype
    if old not in formats.PLAIN_FORMATS.get(new, ()) or is_foreign:
        raise _declined(
            f"there is no conversion from {old} to {new} with additionalDtype {partner}"
        )
    if is_tiling and chip.has_register_kernels:
        form = _register_tiles(source, partner, chip)
    else:
        kit.require_dtype("additionalDtype", partner, _WHOLE_BYTES, chip.family)
    return formats.packing_of(new, old, source, kit.usual_width(partner.bits)).storage_shape, form
