"""Rotary position embedding that overwrites its input: a query and a key, or part of each head."""

import functools
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.rotary import ANGLES, Pairing, embedded, embedding_gradient
from aclnn_emu._ops.attention.rotary_limits import WIDEST, require_early_head_count
from aclnn_emu._ops.kit import Array, InOut, Input, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import require_float_or_like

_LAYOUTS = {1: "BSND", 2: "SBND", 3: "BNSD", 4: "TND"}
_PAIRINGS = {"half": Pairing.HALF, "interleave": Pairing.INTERLEAVE, "quarter": Pairing.QUARTER}


def _axes(layout: int, chip: kit.Chip) -> str:
    if not chip.has_register_kernels and _LAYOUTS[layout] not in ("BSND", "TND"):
        raise invalid(f"layout is {layout}; allowed on {chip.family}: 1, 4")
    return _LAYOUTS[layout]


def _pairing(rotaryMode: str | None, chip: kit.Chip, planning: kit.Planning) -> Pairing:
    name = "half" if rotaryMode is None else rotaryMode
    if name != "half" and not chip.has_register_kernels:  # apply_rotary_pos_emb_tiling.cpp
        message = f'rotaryMode is "{name}", which {chip.family} ignores; it computes "half"'
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return Pairing.HALF
    if name not in _PAIRINGS:
        raise invalid(f'rotaryMode is "{name}"; allowed: {", ".join(_PAIRINGS)}')
    return _PAIRINGS[name]


def _heads_fit(
    query: TensorInfo, key: TensorInfo, cos: TensorInfo, axes: str, chip: kit.Chip
) -> None:
    for each in (query, key, cos):
        if each.rank != len(axes):
            raise invalid(f"{each.name} is {each}; the layout is {axes}")
    sizes = dict(zip(axes, query.shape, strict=True))
    kit.require_shape(key, tuple((sizes | {"N": key.shape[axes.index("N")]}).values()))
    if chip.has_register_kernels and "B" in axes and cos.shape[axes.index("B")] == 1:
        sizes["B"] = 1
    kit.require_shape(cos, tuple((sizes | {"N": 1, "D": min(cos.shape[-1], sizes["D"])}).values()))


def _widths_fit(query: TensorInfo, cos: TensorInfo, pairing: Pairing, chip: kit.Chip) -> None:
    parts = 4 if pairing is Pairing.QUARTER else 2
    allowed, text = range(64, 129, 64), "64 or 128"
    if chip.has_register_kernels:
        allowed, text = range(parts, WIDEST + 1, parts), f"a multiple of {parts}, up to {WIDEST}"
    for each in (query, cos):
        if each.shape[-1] not in allowed:
            raise invalid(f"{each.name} is {each}; on {chip.family} its last size is {text}")


def _done_if_both_empty(query: TensorInfo, key: TensorInfo) -> None:
    if not (query.size or key.size):
        raise kit.NothingToDo


@op(
    "aclnnApplyRotaryPosEmbV2",
    "",
    InOut("queryRef", kit.FLOATS, alias="query"),
    InOut("keyRef", kit.FLOATS, alias="key"),
    *ANGLES,
    kit.Value("layout", choices=_LAYOUTS),
    kit.Text("rotaryMode", "char *"),
    checks=[
        kit.same_dtype("query", "key", "cos", "sin"),
        kit.provide("axes", _axes),
        kit.provide("pairing", _pairing),
        kit.plain_format("query", "key", "cos", "sin"),
        _done_if_both_empty,
        *kit.in_tiling(
            kit.not_empty("query", "key"),
            kit.same_shape("cos", "sin"),
            _heads_fit,
            _widths_fit,
            require_early_head_count,
        ),
        kit.read_as_dense("query", "key", "cos", "sin", on="310P"),
    ],
    products=kit.SINCE_A2_AND_310P,
)
def apply_rotary_pos_emb(
    query: Array, key: Array, cos: Array, sin: Array, pairing: Pairing
) -> tuple[Array, Array]:
    """Rotates a query and a key in place; elements beyond the width of cos stay."""
    return embedded(query, cos, sin, pairing), embedded(key, cos, sin, pairing)


apply_rotary_pos_emb.variant(
    "aclnnApplyRotaryPosEmb", header="aclnn_apply_rotary_pos_emb.h", fixed={"rotaryMode": "half"}
)


def _part(x: TensorInfo, partialSlice: Shape | None, chip: kit.Chip) -> slice:
    width = x.shape[-1]
    start, end = partialSlice or (0, width)
    is_inside = 0 <= start <= end <= width
    if start == end and (is_inside or not chip.has_register_kernels):
        raise kit.NothingToDo  # inplace_partial_rotary_mul_tiling.cpp looks no further
    if not is_inside or (end - start) % 2:
        raise invalid(f"partialSlice is [{start}, {end}]; it must be an even span in 0 to {width}")
    if width > WIDEST:
        raise invalid(f"{x.name} is {x}; its last size is at most {WIDEST}")
    return slice(start, end)


def _warn_of_null_slice(partialSlice: Shape | None, planning: kit.Planning) -> None:
    """The page promises the whole axis, but inplace_partial_rotary_mul_def.cpp has [0, 0]."""
    if partialSlice is None:
        effect = "a card takes that as [0, 0], and rotates nothing"
        planning.warn_of_product(f"partialSlice is null; {effect}")


def _done_if_no_span(x: TensorInfo, cos: TensorInfo, partialSlice: Shape | None) -> None:
    """The gradient's only default is the [0, 0] of inplace_partial_rotary_mul_grad_def.cpp."""
    if cos.shape[-1] > x.shape[-1]:  # inplace_partial_rotary_mul_grad_tiling_base_arch35.cpp
        raise invalid(f"cos is {cos}; its last size is at most that of {x.name}, {x}")
    start, end = partialSlice or (0, 0)
    if start == end or not cos.size:
        raise kit.NothingToDo


def _whole_pairs(x: TensorInfo, cos: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and not cos.shape[-1]:  # inplace_rope_regbase_tiling_base.cpp
        raise kit.NothingToDo
    if x.shape[-1] % 2:
        raise invalid(f"{x.name} is {x}; its last size must be even")


def _angles_fit_part(x: TensorInfo, cos: TensorInfo, part: slice, chip: kit.Chip) -> None:
    shape = (*x.shape[:-1], part.stop - part.start)
    if kit.broadcast(cos.shape, shape) != shape or cos.shape[-1] != shape[-1]:
        raise invalid(f"cos is {cos}; it must broadcast to {list(shape)}, and have its last size")
    if not chip.has_register_kernels and (cos.shape[0], cos.shape[2]) != (shape[0], 1):
        raise invalid(f"cos is {cos}; on {chip.family} it must be [B,S,1,D] or [B,1,1,D]")


def _update_part(
    update: Callable[[Array, Array, Array, int], Array],
    x: Array,
    x_info: TensorInfo,
    cos: Array,
    sin: Array,
    part: slice,
    launch: kit.Launch,
) -> Array:
    result = x.copy()
    window = result[..., part]
    wide = kit.widened(window), kit.widened(cos), kit.widened(sin)
    kit.assign(window, update(*wide, Pairing.INTERLEAVE))
    steps = [x.itemsize * each for each in x_info.strides]
    start = np.array([part.start * steps[-1]])
    launch.narrow(x_info.name, start, window.shape, steps, itemsize=x.itemsize, reads=True)
    return result


partial_rotary_mul = op(
    "aclnnInplacePartialRotaryMul",
    "",
    InOut("xRef", kit.FLOATS, ranks=[4], alias="x", const=True),
    *(Input(name, kit.FLOATS, ranks=[4], promotes=False) for name in ("cos", "sin")),
    kit.Value("rotary_mode", choices=[Pairing.INTERLEAVE], alias="mode"),
    kit.Ints("partialSlice", lengths=(0, 2), optional=True),
    checks=[
        kit.same_dtype("cos", "sin"),
        kit.given(require_float_or_like, "x", "cos"),
        kit.plain_format("x", "cos", "sin"),
        kit.done_if_empty("x"),
        *kit.in_tiling(
            kit.same_shape("cos", "sin"), kit.provide("part", _part), _whole_pairs, _angles_fit_part
        ),
        _warn_of_null_slice,
    ],
    products=kit.SINCE_A2,
    widens=False,
    summary="Rotates the neighbouring pairs in a slice of the last axis, in place.",
)(functools.partial(_update_part, embedded))

partial_rotary_mul.variant(
    "aclnnInplacePartialRotaryMulGrad",
    InOut("dyRef", kit.FLOATS, ranks=[4], alias="x"),
    kit.Value("rotaryMode", choices=[Pairing.INTERLEAVE], alias="mode"),
    kit.Ints("partialSlice", lengths=(2,), optional=True),
    header="aclnn_inplace_partial_rotary_mul_grad.h",
    body=functools.partial(_update_part, embedding_gradient),
    checks=[
        kit.same_dtype("cos", "sin"),
        kit.done_if_empty("x"),
        *kit.in_tiling(kit.same_shape("cos", "sin"), _done_if_no_span),
        *kit.in_tiling(kit.provide("part", _part), _angles_fit_part),
        kit.read_as_dense("x", "cos", "sin"),
    ],
    products="950",
    summary="The gradient of aclnnInplacePartialRotaryMul, in place.",
)
