"""Cuts windows into regions, where one canvas would be far larger than the operands."""

import math
from collections.abc import Iterator

from aclnn_emu._ops.kit import Array
from aclnn_emu._ops.spatial import Slide, Windows

_SMALL_CANVAS = 1 << 22  # elements

Index = tuple[slice, ...]


def _cut(slide: Slide, steps: range) -> tuple[Slide, slice]:
    """The slide that takes only these steps, and the part of the image that it covers."""
    start = steps.start * slide.stride - slide.before
    length = (len(steps) - 1) * slide.stride + slide.reach
    first, end = (min(max(each, 0), slide.size) for each in (start, start + length))
    before = min(max(-start, 0), length)
    after = length - before - (end - first)
    return slide._replace(size=end - first, before=before, after=after, limit=len(steps)), slice(
        first, end
    )


def regions(
    windows: Windows, images: Array, result: Array
) -> Iterator[tuple[Windows, Index, Index]]:
    """Each with its index among the images, [batch, channels, *size], and in [batch, :, *steps].

    `result` is whatever has an element or more for each step. Usually there is one region.
    """
    most = max(_SMALL_CANVAS, 2 * (images.size + result.size)) // images.shape[1]
    whole = [range(len(images)), *map(range, windows.steps)]
    pending = [whole]
    while pending:
        batch, *steps = spans = pending.pop()
        part, inside = windows, (slice(None),) * len(steps)
        if spans is not whole:
            slides, inside = zip(*map(_cut, windows.slides, steps), strict=True)
            part = Windows(*slides)
        sizes = (
            each.kernel * each.steps if each.is_sparse else each.padded for each in part.slides
        )
        axis, longest = max(enumerate(spans), key=lambda pair: len(pair[1]))
        if len(longest) > 1 and len(batch) * math.prod(sizes) > most:
            halves = longest[len(longest) // 2 :], longest[: len(longest) // 2]
            pending += ([*spans[:axis], half, *spans[axis + 1 :]] for half in halves)
        else:
            rows, *cuts = (slice(each.start, each.stop) for each in spans)
            yield part, (rows, slice(None), *inside), (rows, slice(None), *cuts)
