"""Calls of fused attention that pass the checks of a card, and that its kernels get wrong."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import JOINED_ROPE, Call, Feature
from aclnn_emu._ops.attention.masks import Sparse
from aclnn_emu._ops.kit import TensorInfo


def warn_of_step(
    call: Call, scale: TensorInfo | None, chip: kit.Chip, planning: kit.Planning
) -> None:
    """As in incre_flash_attention_allvec_new.h."""
    if chip.has_split_cores:
        return
    if call.sequences.is_paged and call.key.rank == 4 and call.sequences.keys[0].heads > 1:
        read = f"the {chip.family} reads a paged cache as [blocks, tokens, H]"
        planning.warn_of_product(f"{call.key.name} is {call.key}, but {read}")
    if scale and scale.rank == 1:
        read = f"the {chip.family} reads a scale for each channel, beyond its end"
        planning.warn_of_product(f"{scale.name} is {scale}, but {read}")


def warn_of_prompt(
    call: Call, mask: TensorInfo | None, chip: kit.Chip, planning: kit.Planning
) -> None:
    """As in prompt_flash_attention_s1s2_bns1_x310_base.h."""
    if chip.has_split_cores:
        return
    keys, batch = call.sequences.keys[0].tokens, call.sequences.size
    if mask and mask.shape[-1] != keys:
        read = f"the {chip.family} reads it in rows of {keys}, the number of keys"
        planning.warn_of_product(f"{mask.name} is {mask}, but {read}")
    if call.layout == "NSD" and call.sequences.queries.heads > 1:
        planning.warn_of_product(f"inputLayout is NSD, but the {chip.family} reads it as BSH")
    lengths = {"query_lengths": call.given_query_lengths, "key_lengths": call.given_key_lengths}
    for alias, given in lengths.items():
        if given and len(given) < batch:
            read = f"the {chip.family} reads one for each of {batch} sequences"
            planning.warn_of_product(f"{planning.name_of(alias)} has one value, but {read}")


def warn_of_packed_plan(call: Call, numKeyValueHeads: int, planning: kit.Planning) -> None:
    """As in flash_attention_infer_tiling.h, and the keys of fused_infer_attention_score.cpp."""
    subject, features = "for this call in TND a card", call.features
    if not numKeyValueHeads:
        planning.warn_of_product(f"numKeyValueHeads is 0, but {subject} divides by it")
    if call.innerPrecise == 1 and features & {Feature.MASK, Feature.PAGES, Feature.SHIFT}:
        lacking = "no such kernel that takes a mask, a block table or pseShift"
        planning.warn_of_product(f"innerPrecise is 1, but {subject} has {lacking}")
    if features >= {Feature.SINK, Feature.SHIFT}:
        planning.warn_of_product(f"{subject} has no kernel that takes both a sink and pseShift")
    if call.sequences.prefix_length:
        planning.warn_of_product(f"{subject} ignores the shared prefix")


def warn_of_packed_scores(call: Call, shift: TensorInfo | None, planning: kit.Planning) -> None:
    """As in flash_attention_regular.h, which has a kernel for a shift or for a mask."""
    sequences = call.sequences
    if shift and call.sparseMode:
        message = f"in TND with {shift.name}, a card does not apply the mask of sparseMode 3 or 4"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if shift and shift.shape[0] < sequences.size:
        read = f"in TND a card reads one for each of {sequences.size} sequences, beyond its end"
        planning.warn_of_product(f"{shift.name} is {shift}, but {read}")
    if call.sparseMode != Sparse.CAUSAL_FROM_END:
        return
    for queries, keys in zip(sequences.query_lengths, sequences.key_lengths, strict=True):
        # One key cannot be misplaced, and vllm-ascend pads a batch with such a sequence.
        if queries > keys > 1:
            given = f"a sequence has {queries} queries and only {keys} keys"
            planning.warn_of_product(f"{given}; in TND a card then misplaces the causal mask")
            return


def warn_of_unwritten_logarithms(call: Call, planning: kit.Planning) -> None:
    """As in fia_block_vec_noquant_gqa.h. With pages, a sequence without keys is mere padding."""
    sequences = call.sequences
    if not (call.is_950 and call.layout == "TND" and call.widths in ((128, 128), JOINED_ROPE)):
        return
    if call.is_plain and call.features - {Feature.TWO_WIDTHS} == {Feature.LOGARITHMS}:
        lengths = zip(sequences.query_lengths, sequences.key_lengths, strict=True)
        if any(queries and not keys for queries, keys in lengths):
            left = "in TND the 950 may leave its part of softmaxLse unwritten"
            planning.warn_of_product(f"a sequence has queries but no keys; {left}")
