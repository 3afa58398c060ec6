"""The leaky rectifier whose slopes are random in training."""

import numpy as np

from aclnn_emu._kernels.philox import WORD
from aclnn_emu._kernels.uniform import Recipe, fill_uniform
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import BY_VALUE, Key

_Bounds = tuple[np.float32, np.float32]
_AFTER_SELF = (
    Output("noise", kit.FLOATS, const=True, spare=True),
    kit.ScalarInput("lower", kit.ALL_FLOATS),
    kit.ScalarInput("upper", kit.ALL_FLOATS),
    kit.Bool("training"),
    *BY_VALUE,
)


def _room_in_noise(self: TensorInfo, noise: TensorInfo, training: bool) -> None:
    if training and noise.size < self.size:
        raise invalid(f"noise is {noise}; in training it cannot be smaller than self, {self}")
    kit.stop_if_empty(self, noise)


def _bounds(lower: kit.ScalarInfo, upper: kit.ScalarInfo) -> _Bounds:
    return np.float32(kit.number(lower)), np.float32(kit.number(upper))


def _checks(*tensors: str) -> list[kit.Function]:
    return [
        kit.same_dtype(*tensors),
        kit.same_format(*tensors),
        _room_in_noise,
        kit.provide("bounds", _bounds),
    ]


def _slopes(
    shape: Shape, dtype: DType, bounds: _Bounds, key: Key, launch: kit.Launch, chip: kit.Chip
) -> Array:
    """Drawn in float32, except FLOAT16 without the DSA unit: stateless_random_uniform_v2.cpp."""
    recipe = Recipe.DSA if chip.has_dsa else Recipe.CHAIN
    drawn = dtype if dtype is DType.FLOAT16 and not chip.has_dsa else DType.FLOAT
    unit = np.empty(shape, drawn.storage)
    fill_uniform(unit, drawn, recipe, (0, 1), key.seed, key.offset, threads=launch.threads)
    unit = kit.rounded(unit.view(kit.numpy_type(drawn)), drawn)
    lower, upper = bounds
    below = kit.rounded(kit.rounded(unit * lower, drawn) - kit.rounded(lower, drawn), drawn)
    return kit.rounded(kit.rounded(unit * upper, drawn) - below, dtype)


@op(
    "aclnnRReluWithNoise",
    "aclnn_rrelu_with_noise.h",
    Input("self", kit.FLOATS),
    *_AFTER_SELF,
    Output("out", kit.FLOATS),
    checks=[kit.same_shape("self", "out"), *_checks("self", "noise", "out")],
    max_rank=kit.ANY_RANK,
    may_alias="self",
    products=kit.SINCE_910,
)
def rrelu(
    self: Array,
    bounds: _Bounds,
    training: bool,
    seed: int,
    offset: int,
    promoted: DType,
    launch: kit.Launch,
    chip: kit.Chip,
) -> tuple[Array | None, Array]:
    """Scales negative values by random slopes, kept in noise, or outside training by their mean."""
    if not training:
        launch.unused("noise")
        return None, np.where(self > 0, self, self * ((bounds[0] + bounds[1]) / 2))
    slopes = _slopes(self.shape, promoted, bounds, Key(seed % WORD, offset), launch, chip)
    noise = np.where(self < 0, slopes, 1)
    return noise, self * noise


rrelu.variant(
    "aclnnInplaceRReluWithNoise",
    parameters=(kit.InOut("self", kit.FLOATS, const=True), *_AFTER_SELF),
    body=kit.given(
        lambda *arguments: rrelu(*arguments)[::-1],
        *("self", "bounds", "training", "seed", "offset", "promoted", "launch", "chip"),
    ),
    checks=_checks("self", "noise"),
    may_alias=False,
    summary="aclnnRReluWithNoise, in place.",
)
