"""Calls of the incremental and prompt forms that the 310P accepts, and its kernels misread."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import Call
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
    lengths = {"query_lengths": call.given_query_lengths, "key_lengths": call.given_key_lengths}
    for alias, given in lengths.items():
        if given and len(given) < batch:
            read = f"the {chip.family} reads one for each of {batch} sequences"
            planning.warn_of_product(f"{planning.name_of(alias)} has one value, but {read}")
