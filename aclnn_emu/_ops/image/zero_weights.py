"""Which elements the 950's interpolating kernels multiply by 0: NaN and infinities show it."""

from collections.abc import Callable

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Filter, Resizing, Zeros
from aclnn_emu._ops.image.resizing import Resize


def _on_950(rule: Callable[[Resize, Resizing], Zeros | None]) -> kit.Step:
    def check(plan: Resize, chip: kit.Chip) -> Resize:
        if plan.keeps_size or not chip.has_register_kernels:
            return plan
        return Resize(plan.image, [each._replace(zeros=rule(plan, each)) for each in plan.axes])

    return kit.provide("plan", check)


def _unless_copied(plan: Resize, axis: Resizing) -> Zeros | None:
    """resize_linear_tiling_arch35.cpp and its cubic sibling look for results that need no sum."""
    hits = (each.step % 1 == 0 if each.aligns_corners else each.step % 2 == 1 for each in plan.axes)
    if all(hits) or max(plan.image.size) == 1:
        return Zeros.NOTHING
    return Zeros.NEIGHBOURS if axis.filter is Filter.CUBIC else None


def _in_volumes(plan: Resize, axis: Resizing) -> Zeros:
    """The loops for one axis in resize_upsample_trilinear_simt_base.h make NaN of any infinity."""
    resized = [each for each in plan.axes if each.size != each.new_size]
    return Zeros.ITSELF if len(resized) == 1 and axis not in resized else Zeros.NEIGHBOURS


NEIGHBOURS = _on_950(lambda *_: Zeros.NEIGHBOURS)
ITSELF = _on_950(lambda *_: Zeros.ITSELF)  # resize_bilinear_v2_simt_nchw.h rounds down and up
NOTHING = _on_950(lambda *_: Zeros.NOTHING)  # upsample_bicubic2d_aa_grad_simt_base.h
UNLESS_COPIED = _on_950(_unless_copied)
IN_VOLUMES = _on_950(_in_volumes)
