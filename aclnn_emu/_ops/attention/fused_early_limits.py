"""What the kernels of fused attention refuse that only cards before the 950 have."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import (
    JOINED_ROPE,
    LATENT_WIDTH,
    SIMPLE_LAYOUTS,
    Call,
    Feature,
    Kernel,
    require_among,
    require_multiple,
    require_without,
)
from aclnn_emu._ops.attention.fused_faults import (
    warn_of_packed_plan,
    warn_of_packed_scores,
    warn_of_prompt,
    warn_of_step,
)
from aclnn_emu._ops.attention.fused_limits import (
    require_band,
    require_columns,
    require_every_token,
    require_latent_heads,
    require_paddings_fit,
    require_rope_fits,
    require_seen_keys,
)
from aclnn_emu._ops.attention.masks import Masking, Sparse
from aclnn_emu._ops.attention.triangle import TRIANGLE
from aclnn_emu._ops.kit import DType, TensorInfo, invalid

_LARGEST_GROUP = 64
_GROUP = "the number of query heads for each key head"
_LONGEST_ON_310P = 65536
_APPROXIMATE = 4  # an innerPrecise


def _packed_masks(call: Call, masking: Masking) -> None:
    require_among("this call in TND", "sparseMode", call.sparseMode, (0, 3, 4))
    if not call.sparseMode:
        require_without("sparseMode 0 in TND", call, Feature.MASK)
    require_band(masking)


def _packed_sink(call: Call, sink: TensorInfo | None) -> None:
    require_without("the layout TND", call, Feature.LIST)
    if sink:
        kit.require_same_dtype(call.query, sink)
        require_among(Feature.SINK, "innerPrecise", call.innerPrecise, [0])


def _step(call: Call, query_rope: TensorInfo | None, planning: kit.Planning) -> None:
    """As in incre_flash_attention_tiling.cpp and its checks."""
    subject = "the incremental kernel"
    layouts = *SIMPLE_LAYOUTS, "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND", "TND_NTD"
    require_among(subject, "inputLayout", call.layout, layouts)
    require_among(subject, "innerPrecise", call.innerPrecise, (0, 1))
    require_without(subject, call, Feature.TWO_WIDTHS)
    require_every_token(call, planning)
    if query_rope:
        require_rope_fits(call, query_rope, (LATENT_WIDTH,))
        require_latent_heads(call)
    else:
        require_multiple(subject, _GROUP, call.group, 1, _LARGEST_GROUP)
        require_multiple(subject, "numKeyValueHeads", call.sequences.keys[0].heads, 1, 256)


def _step_overlays(
    call: Call,
    masking: Masking,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    block_table: TensorInfo | None,
    only_kernel: Kernel | None,
) -> None:
    columns = max(each.tokens for each in call.sequences.keys)
    if block_table:
        columns *= block_table.shape[1]
    require_columns(shift, columns)
    if shift:
        require_among("one query a sequence", f"size 2 of {shift.name}", shift.shape[2], [1])
    if mask and call.sparseMode in (3, 4) and not only_kernel:
        kit.require_shape(mask, TRIANGLE)
    elif mask and masking.shape:
        require_among("this batch", f"size 0 of {mask.name}", mask.shape[0], [call.sequences.size])
        require_columns(mask, columns if block_table else 0)


def _step_scales(
    call: Call,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    out_scale: TensorInfo | None,
    out_offset: TensorInfo | None,
) -> None:
    for each, its_scale in ((offset, scale), (out_offset, out_scale)):
        if each and not its_scale:
            raise invalid(f"{each.name} is {each}, but its scale is null")
    if out_scale and out_scale.size > 1:
        sizes = [size for size in (call.sequences.queries.heads, call.width) if size > 1]
        found = [size for size in out_scale.shape if size > 1]
        if out_scale.rank <= 4 and (
            found not in (sizes, [out_scale.size]) or out_scale.shape[-1] < call.width
        ):
            raise invalid(
                f"{out_scale.name} is {out_scale}; its last size is a head's, or all heads'"
            )


def _step_pages(call: Call, only_kernel: Kernel | None) -> None:
    if not call.sequences.is_paged:
        return
    step = 32 if call.key.dtype is DType.INT8 else 16 if call.is_plain else 1
    require_multiple(f"a cache of {call.key.dtype}", "blockSize", call.block_size, step, 512)
    if call.key.rank == 4:
        require_among(
            "a paged cache by heads", "the layout", call.sequences.layout, ("BNSD", "TND")
        )
    if call.is_plain or only_kernel:
        require_without("this version or dtype", call, Feature.NZ)


def _step_on_310p(call: Call, mask: TensorInfo | None, chip: kit.Chip) -> None:
    if chip.has_split_cores:
        return
    if mask:
        kit.require_dtype(mask.name, mask.dtype, kit.dtypes("BOOL"), chip.family)
    subject, sequences = f"the {chip.family}", call.sequences
    require_without(subject, call, Feature.QUANTISED_OUT)
    step, most = 16 if call.is_plain else 32, LATENT_WIDTH if call.group == 1 else 128
    require_multiple(subject, "the size of a head", call.width, step, most)
    require_multiple(subject, "the batch", sequences.size, 1, 256)
    require_multiple(subject, "the number of keys", sequences.key_room, 1, _LONGEST_ON_310P)
    if call.group > 1:
        require_multiple(subject, _GROUP, call.group, 1, 32)
        layouts = ("BSH", "BSND") if sequences.is_paged else ("BNSD",)
        require_among(f"grouped heads on {subject}", "inputLayout", call.layout, layouts)


def _prompt(call: Call, only_kernel: Kernel | None, block_table: TensorInfo | None) -> None:
    """As in prompt_flash_attention_tiling.cpp. Its own entry points pad a head; the fused not."""
    subject = "the prompt kernel"
    layouts = *SIMPLE_LAYOUTS, "BNSD_BSND", "NSD", "TND"
    require_among(subject, "inputLayout", call.layout, layouts)
    require_multiple(subject, _GROUP, call.group, 1, _LARGEST_GROUP)
    require_multiple(subject, "numHeads", call.sequences.queries.heads, 1, 256)
    require_among(subject, "sparseMode", call.sparseMode, range(5))
    require_without(subject, call, Feature.ROPE, Feature.NZ)
    if call.widths[0] < call.widths[1]:
        raise invalid(f"values have heads of {call.widths[1]}, wider than the keys'")
    if not only_kernel:
        step = 32 if DType.INT8 in (call.key.dtype, call.attentionOut.dtype) else 16
        require_multiple(subject, "the size of a head", call.width, step, LATENT_WIDTH)
    if Feature.QUANTISED_OUT in call.features:
        require_without(Feature.QUANTISED_OUT, call, Feature.TWO_WIDTHS)
    if call.layout == "NSD":
        require_without("the layout NSD", call, Feature.PREFIX)
    if Feature.LIST in call.features:
        require_without(Feature.LIST, call, Feature.PREFIX, Feature.PADDING)
    if block_table:
        require_without(Feature.PAGES, call, Feature.PADDING)
        require_multiple(subject, "blockSize", call.block_size, 128, 1024)
        name = f"size 0 of {block_table.name}"
        require_among("this batch", name, block_table.shape[0], [call.sequences.size])
        if call.sequences.layout in ("BSH", "BSND"):
            require_among(
                f"the layout {call.layout}", "the rank of a paged key", call.key.rank, [3]
            )


def _prompt_modes(antiquantMode: int, queryQuantMode: int) -> None:
    """As in fused_infer_attention_score_tiling.cpp, whichever scales there are."""
    require_among("the prompt kernel", "antiquantMode", antiquantMode, [0])
    require_among("the prompt kernel", "queryQuantMode", queryQuantMode, [0])


def _prompt_packed(call: Call, masking: Masking, planning: kit.Planning) -> None:
    if not call.sequences.is_packed:
        return
    subject = "the prompt kernel in TND"
    require_among(subject, "the dtype of key", call.key.dtype, [DType.BF16])
    require_without(subject, call, Feature.SHIFT, Feature.QUANTISED_OUT)
    widths = [(64, 64), (128, 128), JOINED_ROPE]
    if call.group == 1 and masking.mode is not Sparse.BAND_FROM_END:
        widths.append((192, 192))
    require_among(subject, "the pair of head sizes", call.widths, widths)
    require_every_token(call, planning)
    _packed_masks(call, masking)
    lengths = call.sequences.query_lengths, call.sequences.key_lengths
    if masking.mode is Sparse.CAUSAL_FROM_END and any(map(int.__gt__, *lengths)):
        raise invalid("with sparseMode 3 in TND, no sequence may have more queries than keys")


def _prompt_overlays(
    call: Call,
    masking: Masking,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    out_scale: TensorInfo | None,
    out_offset: TensorInfo | None,
) -> None:
    sequences = call.sequences
    columns = sequences.padded_keys
    require_columns(shift, columns)
    require_columns(mask if masking.shape else None, columns + sequences.prefix_length)
    require_band(masking)
    for queries, keys in zip(sequences.query_lengths, sequences.key_lengths, strict=True):
        ahead, behind = queries, keys + sequences.prefix_length
        if masking.mode is Sparse.BAND_FROM_END:
            ahead, behind = behind, ahead
        if -masking.after >= max(ahead, 1) or -masking.before >= max(behind, 1):
            given = f"preTokens is {masking.before} and nextTokens is {masking.after}"
            raise invalid(f"{given}, so none of {queries} queries sees any of {keys} keys")
    if out_scale:
        require_seen_keys(call, masking, out_offset)
        if masking.mode is Sparse.BAND_FROM_END and min(masking.before, masking.after) < 0:
            raise invalid("with a result of 8 bits, preTokens and nextTokens cannot be negative")


def _prompt_channels(call: Call, out_scale: TensorInfo | None) -> None:
    """aclnn_prompt_flash_attention_inner.cpp pads a scale with its heads only in 3 or 4 axes."""
    if out_scale and out_scale.size > 1:
        subject = f"{out_scale} as the scale of each channel"
        require_without(subject, call, Feature.PADDING, Feature.LOGARITHMS)
        if out_scale.rank not in (3, 4) or out_scale.shape[-1] != call.width:
            require_multiple(subject, "the size of a head", call.width, 32, LATENT_WIDTH)


def _prompt_on_310p(
    call: Call, mask: TensorInfo | None, preTokens: int, nextTokens: int, chip: kit.Chip
) -> None:
    if chip.has_split_cores:
        if call.innerPrecise == _APPROXIMATE:
            raise invalid(f"innerPrecise is {_APPROXIMATE}, which only the 310P takes")
        return
    subject, sequences = f"the {chip.family}", call.sequences
    require_among(subject, "the dtype of query", call.query.dtype, [DType.FLOAT16])
    queries, keys = sequences.queries.tokens, sequences.keys[0].tokens
    require_without(subject, call, Feature.SHIFT, Feature.QUANTISED_OUT)
    require_multiple(subject, "the batch", sequences.size, 1, 300 if call.layout == "BSH" else 128)
    require_multiple(subject, "the number of tokens", max(queries, keys), 1, _LONGEST_ON_310P)
    if mask:
        require_among(subject, f"the dtype of {mask.name}", mask.dtype, [DType.BOOL])
        if queries != keys or keys % 16:
            given = f"there are {queries} queries and {keys} keys"
            raise invalid(f"{given}; with a mask {subject} needs as many, and a multiple of 16")
    if preTokens < queries or (nextTokens and nextTokens < keys):
        given = f"preTokens is {preTokens} and nextTokens is {nextTokens}"
        raise invalid(f"{given}; on {subject} they reach every token, or nextTokens is 0")


PACKED_LIMITS: list[kit.Function] = [
    _packed_masks,
    _packed_sink,
    warn_of_packed_plan,
    warn_of_packed_scores,
]
INCREMENTAL_LIMITS: list[kit.Function] = [
    _step,
    kit.not_empty("given_shift", "given_out_offset"),
    _step_scales,
    _step_overlays,
    _step_pages,
    _step_on_310p,
    warn_of_step,
]
PROMPT_LIMITS: list[kit.Function] = [
    _prompt,
    _prompt_modes,
    require_paddings_fit,
    _prompt_packed,
    _prompt_overlays,
    _prompt_channels,
    _prompt_on_310p,
    warn_of_prompt,
]
