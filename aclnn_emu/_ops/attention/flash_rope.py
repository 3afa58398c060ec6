"""Phase 1 of the rotary parts that attention for training joins to its queries and keys."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, present, rejected
from aclnn_emu._ops.attention.flash_masks import Mode
from aclnn_emu._ops.attention.layouts import shape_in
from aclnn_emu._ops.kit import DType, TensorInfo, invalid

_WIDTHS = 128, 64  # of the head and of its rotary part, where both are fixed


def find_rope(
    batch: Batch, query: TensorInfo, query_rope: TensorInfo | None, key_rope: TensorInfo | None
) -> bool:
    query_rope, key_rope = present(query_rope), present(key_rope)
    if not (query_rope or key_rope):
        return False
    if not (query_rope and key_rope):
        raise rejected("the rotary parts of the query and of the key go together")
    width = query_rope.shape[-1] // (batch.queries.heads if "H" in batch.layout else 1)
    for rope, heads in ((query_rope, batch.queries), (key_rope, batch.keys)):
        shape = shape_in(batch.layout, heads._replace(width=width))
        if rope.shape != shape or rope.dtype is not query.dtype:
            raise rejected(f"{rope.name} is {rope}; it must be {query.dtype} {list(shape)}")
    return True


def _is_padded(batch: Batch, is_gradient: bool, chip: kit.Chip) -> bool:
    """Whether aclnn_flash_attention_score.cpp, or its gradient's file, would widen TND's heads."""
    width, value_width = batch.queries.width, batch.value_width
    is_small = width < 96 and batch.longest[1] <= 1024 and batch.totals[0] < 160 * 1024
    may_pad = chip.has_buffer_kernels and not is_small
    if is_gradient:
        differs = width != value_width and (width, value_width) != (192, 128)
        return differs or (may_pad and width % 8 > 0)
    step = 16 if width < 196 or width == 448 else 128
    differs = width != value_width and width in (64, 80)
    return may_pad and (differs or width % step + value_width % step > 0)


def check_rope(
    has_rope: bool,
    batch: Batch,
    query_rope: TensorInfo,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    drop_mask: TensorInfo | None,
    keepProb: float,
    sparseMode: int,
    layouts: tuple[str, ...] | None,
    is_gradient: bool,
    chip: kit.Chip,
) -> None:
    if not has_rope:
        return
    if not layouts or chip.has_register_kernels:
        width, rope_width = _WIDTHS
        shape = shape_in(batch.layout, batch.queries._replace(width=rope_width))
        if batch.queries.width != width or query_rope.shape != shape:
            wanted = f"heads of {width}, with rotary parts of {rope_width}"
            raise rejected(f"{query_rope.name} is {query_rope}; it is only for {wanted}")
    if not layouts:
        # flash_attention_score_grad_template_tiling_key.h lists no such kernel.
        if is_gradient and query_rope.dtype is DType.FLOAT and batch.has_scores:
            raise rejected(f"{query_rope.name} is {query_rope}; the gradient takes FLOAT16 or BF16")
        return
    error = invalid if is_gradient else rejected
    if query_rope.dtype is not DType.BF16 or query_rope.shape[-1] > batch.queries.width:
        raise error(f"queryRope is {query_rope}; it must be BF16, and no wider than query")
    if not present(mask):
        raise rejected("queryRope needs attenMaskOptional")
    if shift or drop_mask or keepProb < 1 or sparseMode == Mode.PREFIX:
        raise error("queryRope cannot go with a position shift, dropout or sparseMode 6")
    if _is_padded(batch, is_gradient, chip):
        given = f"heads of {batch.queries.width} and values of {batch.value_width}"
        raise error(f"queryRope cannot go with {given}, which a card would have to pad")
