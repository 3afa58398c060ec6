"""Where NaN and infinities go in linear and cubic resizing. The results are worked out by rule."""

import math

import torch
from support.differential import T, differential, oracle

INF, NAN = math.inf, math.nan


def _case(name, given, result, *, corners=False, soc="950"):
    """Of one image, as nested lists."""
    given, result = (torch.tensor(each).double()[None, None] for each in (given, result))
    axes = given.ndim - 2
    tensor = T(*given.shape, values=given.numpy(), format=("NCL", "NCHW", "NCDHW")[axes - 1])
    sizes = [result.shape[2:]]
    if "Backward" in name or "Grad" in name:
        sizes = [given.shape[2:], result.shape]
    case = (tensor, *map(list, sizes), corners, *[-1.0 if axes == 1 else 0.0] * axes)
    return oracle("aclnnUpsample" + name, lambda *_: result, case, dtypes="FLOAT", soc=soc)


_HOLES = [[1, NAN, 3], [4, 5, INF]]
_COPYING = "Bicubic2d Bicubic2dBackward Bilinear2dAA Bilinear2dAABackward Bicubic2dAA"
test_an_image_that_keeps_its_size_is_copied = differential(
    *(_case(name, _HOLES, _HOLES) for name in [*_COPYING.split(), "Bicubic2dAAGrad"]),
    _case("Bicubic2dBackward", _HOLES, _HOLES, soc="A2"),
)
test_an_infinity_at_the_end_stays_one = differential(
    _case("Linear1d", [1, 2, INF], [1, 1.25, 1.75, INF, INF, INF]),
    _case("Linear1d", [1, INF], [NAN, INF, INF], corners=True),
)
test_the_950_copies_elements_that_it_hits = differential(
    _case("Linear1d", [1, 2, NAN, 4, INF, 6], [2, INF]),
    _case("Linear1d", [1, NAN, INF, NAN, 5], [1, INF, 5], corners=True),
    _case("Linear1dBackward", [INF, 2], [0, INF, 0, 0, 2, 0]),
    _case("Bicubic2d", [[1, 2, NAN, 4, INF, 6]], [[2, INF]]),
    _case("Bicubic2d", [[INF]], [[INF, INF], [INF, INF]]),
    _case("Bicubic2dAAGrad", [[INF], [1]], [[INF, INF], [0.5, 0.5]]),
)
test_the_950_takes_a_hit_twice_in_bilinear_images = differential(
    _case("Bilinear2d", [[1, NAN]], [[1, NAN, NAN, NAN]]),
    _case("Bilinear2d", [[1, 3], [INF, INF]], [[2], [NAN]]),
    oracle(
        "aclnnResize",
        lambda *_: torch.tensor([[[[1, NAN, NAN, NAN]]]]),
        (T(1, 1, 1, 2, values=[1, NAN], format="NCHW"), [1.0, 1.0, 1.0, 2.0], "bilinear"),
        dtypes="FLOAT",
    ),
)
test_the_950_does_not_skip_an_axis_that_stays = differential(
    _case("Trilinear3d", [[[1, 3], [1, 3]], [[NAN, 3], [1, 3]]], [[[NAN]], [[NAN]]]),
    _case("Trilinear3d", [[[1, INF]], [[3, 1]]], [[[2, NAN]]]),
    *(
        _case(name, [[NAN, 1], [1, 1]], [[NAN], [NAN]])
        for name in ("Bilinear2dBackward", "Bilinear2dBackwardV2", "Bilinear2dAABackward")
    ),
    *(_case(name, [[1, 1], [NAN, 1]], [[NAN], [NAN]]) for name in _COPYING.split()[:3]),
    _case("Bicubic2dAA", [[1, 1], [NAN, 1]], [[NAN], [NAN]]),
)
