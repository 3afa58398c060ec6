"""What a card's general kernel of fused attention refuses, after the files in `checkers/`."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import (
    JOINED_ROPE,
    LATENT_WIDTH,
    ROPE_WIDTH,
    SIMPLE_LAYOUTS,
    Call,
    Feature,
    require_among,
    require_multiple,
    require_without,
)
from aclnn_emu._ops.attention.fused_faults import warn_of_unwritten_logarithms
from aclnn_emu._ops.attention.layouts import heads_of
from aclnn_emu._ops.attention.masks import Masking, Sparse
from aclnn_emu._ops.attention.paging import require_dense_from
from aclnn_emu._ops.attention.sequences import Tensors
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

_FULL_LAYOUTS = (*SIMPLE_LAYOUTS, "BNSD_BSND")  # these have every feature
_NARROW_LAYOUTS = "NTD", "NTD_TND", "BSH_BNSD", "BSND_BNSD"
_LATENT_LAYOUTS = (*SIMPLE_LAYOUTS, "TND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD")
_USUAL_WIDTHS = 64, 128
_POWERS_OF_TWO = 1, 2, 4, 8, 16, 32, 64, 128
_WIDEST_TOKEN = 65535


def _layout(call: Call) -> None:
    subject = f"the layout {call.layout}"
    if call.is_latent:
        require_among("latent attention", "inputLayout", call.layout, _LATENT_LAYOUTS)
    else:
        allowed = (*_FULL_LAYOUTS, "TND", *_NARROW_LAYOUTS)
        require_among("attention that is not latent", "inputLayout", call.layout, allowed)
    if call.layout in _NARROW_LAYOUTS or call.sequences.is_packed:
        require_without(subject, call, Feature.LIST, Feature.SHIFT, Feature.PADDING, Feature.PREFIX)
    if call.layout == "TND_NTD":
        require_without(subject, call, Feature.QUANTISED_OUT)


def _two_widths(call: Call) -> None:
    if Feature.TWO_WIDTHS not in call.features:
        return
    subject = Feature.TWO_WIDTHS
    require_without(subject, call, Feature.ROPE, Feature.SHIFT, Feature.PREFIX)
    if not call.is_plain:
        raise invalid(f"key has dtype {call.key.dtype}; then values must be as wide as keys")
    if call.widths == JOINED_ROPE:
        return
    if not call.is_950 or max(call.widths) > 128:
        given = f"keys have heads of {call.width} and values of {call.widths[1]}"
        raise invalid(f"{given}; if they differ, they are 192 and 128, or on the 950 at most 128")
    require_without(subject, call, Feature.PAGES, Feature.PADDING, Feature.QUANTISED_OUT)
    require_without(subject, call, Feature.LOGARITHMS)
    require_among(subject, "inputLayout", call.layout, (*SIMPLE_LAYOUTS, "TND"))
    require_among(subject, "sparseMode", call.sparseMode, (0, 2, 3))


def _width(call: Call) -> None:
    if call.features & {Feature.ROPE, Feature.TWO_WIDTHS} or not call.is_plain:
        return
    subject, name = f"the layout {call.layout}", "the size of a head"
    if call.layout in _NARROW_LAYOUTS:
        require_among(subject, name, call.width, _USUAL_WIDTHS)
    elif call.layout == "BNSD_BSND":
        step = 32 if call.attentionOut.dtype is DType.INT8 else 16
        require_multiple(subject, name, call.width, step, LATENT_WIDTH)
    if call.is_950:
        return
    if Feature.NZ in call.features:
        require_among(Feature.NZ, name, call.width, _USUAL_WIDTHS)
    if call.layout == "TND":
        require_among(f"{subject} and these options", name, call.width, (*_USUAL_WIDTHS, 192))
    elif not call.is_simple_step:
        require_multiple("several queries a sequence", name, call.width, 16, LATENT_WIDTH)


def require_rope_fits(call: Call, query_rope: TensorInfo | None, widths: Shape) -> None:
    if query_rope:
        width = heads_of(query_rope, call.sequences.layout, call.sequences.queries.heads).width
        require_among(Feature.ROPE, f"the size of a head of {query_rope.name}", width, [ROPE_WIDTH])
        require_among(Feature.ROPE, "the size of a head", call.width, widths)


def require_latent_heads(call: Call) -> None:
    subject, heads = "latent attention", call.sequences.queries.heads
    require_among(subject, "numKeyValueHeads", call.sequences.keys[0].heads, [1])
    if not (call.is_950 and call.is_plain):
        require_among(subject, "numHeads", heads, _POWERS_OF_TWO)
    require_multiple(subject, "numHeads", heads, 1, _POWERS_OF_TWO[-1])


def _rope(call: Call, query_rope: TensorInfo | None) -> None:
    if not query_rope:
        return
    is_mx = not (call.is_plain or call.is_latent)
    require_rope_fits(call, query_rope, _USUAL_WIDTHS if is_mx else (128, LATENT_WIDTH))
    require_without(Feature.ROPE, call, Feature.SHIFT, Feature.PREFIX)
    if not call.is_950:
        require_without(Feature.ROPE, call, Feature.PADDING, Feature.QUANTISED_OUT)
    if not call.is_latent:
        return
    require_latent_heads(call)
    require_without("latent attention", call, Feature.PADDING)
    require_among("latent attention", "sparseMode", call.sparseMode, (0, 3, 4, 9))
    if (heads := call.sequences.queries.heads) not in _POWERS_OF_TWO:
        whole_mask = () if call.sparseMode else (Feature.MASK,)
        subject = f"latent attention of {heads} heads"
        require_without(subject, call, Feature.QUANTISED_OUT, *whole_mask)


def require_every_token(call: Call, planning: kit.Planning) -> None:
    sequences = call.sequences
    if not sequences.is_packed:
        return
    if (count := len(call.given_key_lengths or ())) != sequences.size:
        name = planning.name_of("key_lengths")
        raise invalid(f"{name} has {count} values; with a T it needs {sequences.size}")
    totals = [("query", sequences.query_lengths, sequences.queries.tokens)]
    if not sequences.is_paged:
        totals.append(("key", sequences.key_lengths, sequences.keys[0].tokens))
    for name, lengths, tokens in totals:
        if sum(lengths) != tokens:
            given = f"{planning.name_of(name + '_lengths')} ends with {sum(lengths)}"
            raise invalid(f"{given}, but {name} has {tokens} tokens")


def _lengths(call: Call, planning: kit.Planning) -> None:
    """The other kernels take an empty array for none."""
    is_ignored = call.is_simple_step and not call.is_950
    query_lengths = None if is_ignored else call.given_query_lengths
    for alias, given in (("query_lengths", query_lengths), ("key_lengths", call.given_key_lengths)):
        if given == ():
            raise invalid(f"{planning.name_of(alias)} has no values; then a card needs it null")


def _pages(call: Call, block_table: TensorInfo | None, key_padding: TensorInfo | None) -> None:
    if not block_table:
        return
    if key_padding or call.is_950 or not call.is_simple_step:
        require_without(Feature.PAGES, call, Feature.PADDING)
    name = f"size 0 of {block_table.name}"
    require_among("this batch", name, block_table.shape[0], [call.sequences.size])
    if call.key.rank == 3:
        name = f"the last size of {call.key.name}"
        require_multiple(Feature.PAGES, name, call.key.shape[-1], 1, _WIDEST_TOKEN)
    if not call.is_plain:
        return
    if Feature.NZ in call.features:
        require_among(Feature.NZ, f"the last size of {call.key.name}", call.key.shape[-1], [16])
    if Feature.ROPE in call.features or call.width in _USUAL_WIDTHS or call.widths == JOINED_ROPE:
        step, most = 16, 1024
    else:
        step, most = (128, 1024) if call.longest_query > 1 else (16, 512)
    require_multiple(f"heads of {call.width}", "blockSize", call.block_size, step, most)


def require_columns(overlay: TensorInfo | None, columns: int) -> None:
    """A kernel reads whole blocks, or all of a cache, whatever the lengths."""
    if overlay and overlay.shape[-1] < columns:
        raise invalid(f"{overlay.name} is {overlay}; a card needs a last size of {columns} or more")


def require_band(masking: Masking) -> None:
    if masking.before + masking.after < 0:
        given = f"preTokens is {masking.before} and nextTokens is {masking.after}"
        raise invalid(f"{given}; their sum cannot be negative")


def _overlays(
    call: Call, masking: Masking, mask: TensorInfo | None, shift: TensorInfo | None
) -> None:
    sequences = call.sequences
    columns = sequences.padded_keys
    require_columns(shift, columns)
    require_band(masking)
    if masking.mode is Sparse.TREE and (call.is_950 or Feature.ROPE not in call.features):
        raise invalid("sparseMode is 9, which is for a rotary part, and not for the 950")
    if not (mask and masking.shape):
        return
    if sequences.is_paged:
        require_columns(mask, columns)
    is_simple = not call.features & {Feature.ROPE, Feature.TWO_WIDTHS}
    if mask.rank == 2 and (call.is_950 or not is_simple or call.layout not in _FULL_LAYOUTS):
        wanted = f"with sparseMode {call.sparseMode} this call needs 3 or 4 dimensions"
        raise invalid(f"{mask.name} is {mask}; {wanted}")


def require_paddings_fit(
    call: Call, query_padding: TensorInfo | None, key_padding: TensorInfo | None
) -> None:
    """A step passes over a padding size that it cannot use."""
    query_lengths, key_lengths = call.given_query_lengths, call.given_key_lengths
    if call.is_simple_step:
        key_padding = key_padding if key_lengths and len(call.key_list) == 1 else None
        query_padding = query_padding if call.is_950 and call.is_plain else None
    for padding, lengths in ((query_padding, query_lengths), (key_padding, key_lengths)):
        if padding and (not lengths or (call.is_plain and padding.rank != 1)):
            raise invalid(f"{padding.name} is {padding}; it must be [1], and needs the lengths")
        if padding:
            require_without(Feature.PADDING, call, Feature.PREFIX)


def _prefix(call: Call) -> None:
    if Feature.PREFIX not in call.features:
        return
    if call.is_950 or call.longest_query > 1:
        require_without(Feature.PREFIX, call, Feature.LIST)
    if Feature.QUANTISED_OUT in call.features:
        require_among(Feature.PREFIX, "the result's dtype", call.attentionOut.dtype, [DType.INT8])


def _sink(call: Call, sink: TensorInfo | None) -> None:
    if not sink:
        return
    subject, wanted = Feature.SINK, call.query.dtype if call.is_950 else DType.BF16
    require_among("this query and these options", f"the dtype of {sink.name}", sink.dtype, [wanted])
    if call.is_950:
        lacking = Feature.PADDING, Feature.PREFIX, Feature.SHIFT, Feature.QUANTISED_OUT
        require_without(subject, call, *lacking)
        require_among(subject, "the dtype of key", call.key.dtype, [wanted])
        require_among(subject, "innerPrecise", call.innerPrecise, [0])
        require_among(subject, "the size of a head", call.width, (*_USUAL_WIDTHS, 192))
        require_among(subject, "the size of a value's head", call.widths[1], _USUAL_WIDTHS)


def require_seen_keys(call: Call, masking: Masking, out_offset: TensorInfo | None) -> None:
    """A card would give a row without keys no offset."""
    sequences = call.sequences
    lengths = zip(sequences.query_lengths, sequences.key_lengths, strict=True)
    for queries, keys in lengths if out_offset else ():
        sight = masking.sight(0, queries, sequences.prefix_length + keys, None)
        if sight.greatest < 0 or queries + sight.least > sight.keys:
            given = f"sparseMode {call.sparseMode} leaves some of {queries} queries without keys"
            raise invalid(f"{given}; then there can be no quantOffset2")


def _out_scale(
    call: Call, masking: Masking, out_scale: TensorInfo | None, out_offset: TensorInfo | None
) -> None:
    if not call.is_950 and call.longest_query > 1:
        require_seen_keys(call, masking, out_offset)
    if not out_scale or out_scale.shape == (1,):
        return
    channels = call.sequences.queries.heads, call.sequences.value_width
    is_free = call.layout in _FULL_LAYOUTS and out_scale.size == channels[0] * channels[1]
    if not is_free and out_scale.shape != channels:
        wanted = f"with the layout {call.layout} it is [1] or {list(channels)}"
        raise invalid(f"{out_scale.name} is {out_scale}; {wanted}")


def _strides(
    call: Call,
    key_rope: TensorInfo | None,
    key_scale: TensorInfo | None,
    value_scale: TensorInfo | None,
    value_list: Tensors,
    is_latest: bool,
) -> None:
    """Only the last version hands a cache to its kernel without a copy."""
    if not (is_latest and call.is_950):
        return
    is_free = call.sequences.is_paged and call.query.dtype is call.key.dtype
    is_free &= call.is_plain or not call.is_latent
    for each in filter(None, (*call.key_list, *value_list, key_rope)):
        require_dense_from((1 if each.rank == 3 else 2) if is_free else 0, each)
    if is_free and not call.is_plain:
        for each in filter(None, (key_scale, value_scale)):
            require_dense_from(2 if each.rank > 1 else 0, each)


GENERAL_LIMITS: list[kit.Function] = [
    _layout,
    _two_widths,
    _width,
    _rope,
    _lengths,
    require_every_token,
    _pages,
    _overlays,
    kit.not_empty("given_shift"),
    require_paddings_fit,
    _prefix,
    _sink,
    _out_scale,
    _strides,
    warn_of_unwritten_logarithms,
]
