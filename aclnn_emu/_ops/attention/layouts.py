"""Layouts by letter: Batch, heads (N), tokens (S; T for a whole batch), width (D), H = N * D."""

from typing import NamedTuple

from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid


class Heads(NamedTuple):
    batch: int
    heads: int
    tokens: int
    width: int


def shape_in(layout: str, heads: Heads) -> Shape:
    sizes = dict(zip("BNSD", heads, strict=True), T=heads.tokens, H=heads.heads * heads.width)
    return tuple(sizes[letter] for letter in layout)


def heads_of(tensor: TensorInfo, layout: str, count: int) -> Heads:
    """All of TND's tokens are one batch."""
    sizes = dict(zip(layout.replace("T", "S"), tensor.shape, strict=False))
    width = sizes.get("D", sizes.get("H", 0) // count)
    heads = Heads(sizes.get("B", 1), count, sizes.get("S", 0), width)
    if shape_in(layout, heads) != tensor.shape:
        raise invalid(f"{tensor.name} is {tensor}, which is not {layout} with {count} heads")
    return heads


def by_heads(array: Array, layout: str, count: int) -> Array:
    """A view as [batch, heads, tokens, width]."""
    if "H" in layout:
        array = array.reshape(*array.shape[:2], count, array.shape[2] // count)
    if "B" not in layout:
        array, layout = array[None], "B" + layout
    letters = layout.replace("H", "ND").replace("T", "S")
    return array.transpose([letters.index(each) for each in "BNSD"])
