"""Blends images by a weight for each pixel. As in the vendor's kernels, each step is in FLOAT16."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op

_BYTES = kit.dtypes("UINT8")
_HALF = kit.dtypes("FLOAT16")
_PER_LEVEL = np.float16(1 / 255)


def _check(weights: TensorInfo, *images: TensorInfo, channels: Shape) -> None:
    """The kernels count only elements."""
    kit.require_same_dtype(*images)
    for each in images:
        if each.size != images[0].size or each.size not in (weights.size * c for c in channels):
            given = f"{each.name} is {each} and {weights.name} is {weights}"
            listed = " or ".join(map(str, channels))
            raise invalid(f"{given}; all images need {listed} elements for each weight")


def _pixels(image: Array, weights: Array) -> Array:
    return image.astype(np.float16).reshape(weights.size, -1)


def _blend(back: Array, front: Array, weights: Array) -> Array:
    behind, shares = _pixels(back, weights), weights.reshape(-1, 1)
    mixed: Array = behind - behind * shares + _pixels(front, weights) * shares
    return np.rint(mixed).clip(0, 255) if back.dtype == np.uint8 else mixed


op(
    "aclnnBackgroundReplace",
    "",
    Input("bkg", _BYTES | _HALF, promotes=False, alias="back"),
    Input("src", promotes=False, alias="front"),
    Input("mask", _HALF, alias="weights"),
    Output("out", const=True, any_shape=True),
    fixed={"channels": (1, 3)},
    checks=[kit.given(_check, "weights", "back", "front", "out")],
    max_rank=kit.ANY_RANK,
    widens=False,
    products="310P",
    summary="src where the mask is 1, bkg where it is 0, and a blend between.",
)(_blend)


@op(
    "aclnnBlendImagesCustom",
    "",
    *(Input(name, _BYTES) for name in ("rgb", "alpha", "frame")),
    Output("out", const=True, any_shape=True),
    fixed={"channels": (3,)},
    checks=[kit.given(_check, "alpha", "rgb", "frame", "out")],
    max_rank=kit.ANY_RANK,
    products="310P",
)
def blend_images(rgb: Array, alpha: Array, frame: Array) -> Array:
    """rgb over frame, with an opacity of alpha / 255."""
    return _blend(frame, rgb, alpha * _PER_LEVEL)


@op(
    "aclnnMrgbaCustom",
    "",
    *(Input(name, _BYTES) for name in ("rgb", "alpha")),
    Output("out", const=True, any_shape=True),
    fixed={"channels": (3,)},
    checks=[kit.given(_check, "alpha", "rgb", "out")],
    max_rank=kit.ANY_RANK,
    products="310P",
)
def premultiply(rgb: Array, alpha: Array) -> Array:
    """rgb times alpha / 255, rounded down."""
    result: Array = np.floor(_pixels(rgb, alpha) * (alpha.reshape(-1, 1) * _PER_LEVEL))
    return result
