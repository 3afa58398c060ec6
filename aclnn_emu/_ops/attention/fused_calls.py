"""A call of fused attention as a card's tilings see it: its features, and the kernel that runs."""

import enum
import math
from collections.abc import Collection
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.masks import Masking
from aclnn_emu._ops.attention.sequences import NZ_RANK, Sequences, Tensors
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

HALVES = kit.HALVES
SIMPLE_LAYOUTS = "BSH", "BSND", "BNSD"
LATENT_WIDTH, ROPE_WIDTH = 512, 64
JOINED_ROPE = 192, 128  # the widths of a key that holds its rotary part, and of its value
_HIDDEN_SCORE = -1e12


class Kernel(enum.Enum):
    GENERAL = enum.auto()  # the 950's only one
    PACKED = enum.auto()  # for the usual calls in TND
    INCREMENTAL = enum.auto()
    PROMPT = enum.auto()


class Feature(enum.StrEnum):
    PAGES = "a block table"
    NZ = "a cache in NZ"
    LIST = "a list of keys"
    ROPE = "a rotary part"
    SHIFT = "pseShift"
    MASK = "a mask"
    PADDING = "a padding size"
    PREFIX = "a shared prefix"
    SINK = "a sink"
    OFFSET = "an antiquant offset"
    JOINT_SCALE = "antiquantScale"
    QUANTISED_OUT = "a result of 8 bits"
    LOGARITHMS = "softmaxLseFlag"
    TWO_WIDTHS = "values of another width than the keys"


class Call(NamedTuple):
    sequences: Sequences
    features: frozenset[Feature]
    is_950: bool
    query: TensorInfo
    key_list: Tensors
    attentionOut: TensorInfo
    sparseMode: int
    innerPrecise: int
    given_query_lengths: Shape | None
    given_key_lengths: Shape | None

    @property
    def layout(self) -> str:
        return "_".join(dict.fromkeys((self.sequences.layout, self.sequences.out_layout)))

    @property
    def key(self) -> TensorInfo:
        return self.key_list[0]

    @property
    def width(self) -> int:
        return self.sequences.queries.width

    @property
    def widths(self) -> tuple[int, int]:
        return self.width, self.sequences.value_width

    @property
    def group(self) -> int:
        """The query heads that share a key head."""
        return self.sequences.queries.heads // self.sequences.keys[0].heads

    @property
    def block_size(self) -> int:
        return self.sequences.keys[0].tokens

    @property
    def longest_query(self) -> int:
        sequences = self.sequences
        return max(sequences.query_lengths) if sequences.is_packed else sequences.queries.tokens

    @property
    def is_plain(self) -> bool:
        return self.key.dtype in HALVES

    @property
    def is_latent(self) -> bool:
        return Feature.ROPE in self.features and self.width == LATENT_WIDTH

    @property
    def is_simple_step(self) -> bool:
        is_simple = not self.features & {Feature.ROPE, Feature.TWO_WIDTHS}
        return is_simple and self.layout in SIMPLE_LAYOUTS and self.longest_query == 1


def require_among(subject: str, name: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        listed = ", ".join(map(str, allowed))
        raise invalid(f"{name} is {value}; with {subject} a card takes only {listed}")


def require_multiple(subject: str, name: str, value: int, step: int, most: int) -> None:
    if value % step or value > most:
        wanted = f"a multiple of {step}, up to {most}" if step > 1 else f"at most {most}"
        raise invalid(f"{name} is {value}; with {subject} a card takes {wanted}")


def require_without(subject: str, call: Call, *features: Feature) -> None:
    for each in features:
        if each in call.features:
            raise invalid(f"a card does not take {subject} together with {each}")


def list_features(
    sequences: Sequences,
    key_list: Tensors,
    key_rope: TensorInfo | None,
    shift: TensorInfo | None,
    mask: TensorInfo | None,
    query_padding: TensorInfo | None,
    key_padding: TensorInfo | None,
    key_prefix: TensorInfo | None,
    sink: TensorInfo | None,
    scale: TensorInfo | None,
    key_offset: TensorInfo | None,
    out_scale: TensorInfo | None,
    softmaxLseFlag: bool,
) -> frozenset[Feature]:
    found = {
        Feature.PAGES: sequences.is_paged,
        Feature.NZ: key_list[0].rank == NZ_RANK,
        Feature.LIST: len(key_list) > 1,
        Feature.ROPE: key_rope,
        Feature.SHIFT: shift,
        Feature.MASK: mask,
        Feature.PADDING: query_padding or key_padding,
        Feature.PREFIX: key_prefix,
        Feature.SINK: sink,
        Feature.OFFSET: key_offset,
        Feature.JOINT_SCALE: scale,
        Feature.QUANTISED_OUT: out_scale,
        Feature.LOGARITHMS: softmaxLseFlag,
        Feature.TWO_WIDTHS: sequences.queries.width != sequences.value_width,
    }
    return frozenset(each for each, is_used in found.items() if is_used)


def _suits_packed_kernel(call: Call, sink: TensorInfo | None) -> bool:
    if call.layout != "TND" or call.width > 256 or call.sparseMode not in (0, 3, 4):
        return False
    if call.features & {Feature.ROPE, Feature.TWO_WIDTHS, Feature.QUANTISED_OUT}:
        return False
    if sink and sink.dtype is DType.BF16 and call.width == 64:
        return False
    if call.sequences.is_paged:
        suits_nz = Feature.NZ in call.features and call.width not in (64, 128)
        if call.block_size % 16 or call.block_size > 512 or not (call.key.rank == 3 or suits_nz):
            return False
    if call.group > 1:
        return not call.innerPrecise
    has_whole_mask = Feature.MASK in call.features and not call.sparseMode
    return not has_whole_mask and (call.query.dtype, call.innerPrecise) != (DType.BF16, 1)


def choose_kernel(call: Call, sink: TensorInfo | None, only_kernel: Kernel | None) -> Kernel:
    """As in fused_infer_attention_score_tiling.cpp."""
    if only_kernel or call.is_950:
        return only_kernel or Kernel.GENERAL
    features, sequences = call.features, call.sequences
    if call.is_plain and call.layout != "NSD":
        if _suits_packed_kernel(call, sink):
            return Kernel.PACKED
        is_dense_step = call.is_simple_step and call.group == 1 and not sequences.is_paged
        is_older = is_dense_step and call.width == (80 if Feature.PREFIX in features else 256)
        return Kernel.INCREMENTAL if is_older else Kernel.GENERAL
    is_step = call.longest_query == 1 and sequences.layout in SIMPLE_LAYOUTS
    is_short = Feature.NZ in features and call.longest_query <= 16
    return Kernel.INCREMENTAL if is_step or is_short or call.is_latent else Kernel.PROMPT


class EmptyRows(NamedTuple):
    """What becomes of a query that sees no key."""

    are_averaged: bool  # if a mask hides its keys; else the result is zero
    keep_scores: bool  # as the weights of that average
    averaged_logarithm: float
    take_offset: bool  # whether a zero gets quantOffset2
    sequence_logarithm: float  # if its sequence has no keys at all
    sequence_takes_offset: bool


def plan_empty_rows(
    call: Call, kernel: Kernel | None, only_kernel: Kernel | None, masking: Masking, chip: kit.Chip
) -> EmptyRows:
    """As in fia_block_vec_nonquant.h and incre_flash_attention_split_Bbn2s2_Us2.h."""
    is_padded = Feature.PADDING in call.features and not call.sparseMode
    # For the 950: flash_attention_noquant_block_vec_base_fused_infer.h.
    are_cleared = call.innerPrecise & 2 or (call.is_950 and (is_padded or call.is_latent))
    # The 310P adds -10000 to a hidden score, which only float32 survives:
    # prompt_flash_attention_s1s2_bns1_x310_base.h.
    keep_scores = kernel is Kernel.PROMPT and not (chip.has_split_cores or call.innerPrecise)
    is_early = not call.is_950 and (kernel or only_kernel) in (Kernel.INCREMENTAL, Kernel.GENERAL)
    return EmptyRows(
        are_averaged=bool(masking.shape and not are_cleared),
        keep_scores=keep_scores,
        averaged_logarithm=_HIDDEN_SCORE if is_early else math.inf,
        take_offset=not call.is_950,
        sequence_logarithm=-3.4e38 if is_early and call.is_simple_step else math.inf,
        sequence_takes_offset=is_early and call.longest_query == 1,
    )


def ignores_sparse_mode(call: Call, kernel: Kernel) -> bool:
    """Whether each sequence's one query sees what its mask shows, whatever the mode."""
    if call.is_950:
        return call.longest_query == 1 and call.query.dtype in HALVES and not call.is_plain
    return kernel is not Kernel.PROMPT and call.is_simple_step
