import functools
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import Acl

aten = torch.ops.aten
FORMATS = {1: "NCL", 2: "NCHW", 3: "NCDHW"}
# The size before, the size after, and scales that give it without being the ratio.
SIZES = [((3, 5, 4), (7, 8, 6), (2.4, 1.7, 1.6)), ((9, 11, 7), (2, 4, 3), (0.3, 0.4, 0.45))]
UPSAMPLERS = {
    "Nearest1d": ("upsample_nearest1d", "Nearest1dBackward"),
    "Nearest1dV2": ("upsample_nearest1d", None),
    "Nearest2d": ("upsample_nearest2d", "Nearest2dBackward"),
    "Nearest2dV2": ("upsample_nearest2d", None),
    "Nearest3d": ("upsample_nearest3d", "Nearest3dBackward"),
    "NearestExact1d": ("_upsample_nearest_exact1d", "NearestExact1dBackward"),
    "NearestExact2d": ("_upsample_nearest_exact2d", "NearestExact2dBackward"),
    "NearestExact3d": ("_upsample_nearest_exact3d", "NearestExact3dBackward"),
    "Linear1d": ("upsample_linear1d", "Linear1dBackward"),
    "Bilinear2d": ("upsample_bilinear2d", "Bilinear2dBackward Bilinear2dBackwardV2"),
    "Trilinear3d": ("upsample_trilinear3d", "Trilinear3dBackward"),
    "Bicubic2d": ("upsample_bicubic2d", "Bicubic2dBackward"),
    "Bilinear2dAA": ("_upsample_bilinear2d_aa", "Bilinear2dAABackward"),
    "Bicubic2dAA": ("_upsample_bicubic2d_aa", "Bicubic2dAAGrad"),
}


def _without_zero_scales(function):
    return lambda *given: function(*(None if type(n) is float and not n else n for n in given))


def _cases(name, axes, is_gradient):
    corners = [()] if "Nearest" in name else [(False,), (True,)]
    has_scales = name not in ("Nearest1d", "Nearest2d")
    for (size, new, scales), corner, uses in itertools.product(
        SIZES, corners, range(1 + has_scales)
    ):
        before, after = (2, 2, *size[:axes]), (2, 2, *new[:axes])
        given = [uses * scale for scale in scales[:axes]] * has_scales
        tensor = T(*(after if is_gradient else before), format=FORMATS[axes])
        yield (tensor, after[2:], *[before] * is_gradient, *corner, *given)


def _upsamplers():
    for name, (counterpart, gradients) in UPSAMPLERS.items():
        axes = int(next(letter for letter in name if letter.isdigit()))
        for each in (name, *(gradients or "").split()):
            function = getattr(aten, counterpart + "_backward" * (each != name))
            cases = _cases(each, axes, each != name)
            skip = "DOUBLE" * (each == "Bilinear2d")
            if each in ("Nearest1dV2", "Nearest2dV2"):
                skip = "DOUBLE UINT8"  # they ignore the scales
            yield oracle("aclnnUpsample" + each, _without_zero_scales(function), *cases, skip=skip)


def _channels_last(function):
    function = _without_zero_scales(function)
    return lambda x, *others: function(x.movedim(-1, 1), *others).movedim(1, -1)


def _resize(x, scales, mode):
    return F.interpolate(
        x, [int(n * s) for n, s in zip(x.shape, scales, strict=True)][2:], mode=mode
    )


def _sampling_cases(axes, *, is_gradient=False, interpolations=2):
    size, points = (3, 4, 5)[:axes], (2, 3, 4)[:axes]
    label = {"format": "NCDHW"} if is_gradient and axes == 3 else {}
    grad = T(2, 3, *points, **label)
    for modes in itertools.product(range(interpolations), range(3), (False, True)):
        tensors = (T(2, 3, *size, **label), T(2, *points, axes, low=-2.5, high=2.5, **label))
        yield (grad, *tensors, *modes, [True, True]) if is_gradient else tensors + modes


def _scaled(name, soc, size, new, scales, heeded, dtype="FLOAT", *, warns=False):
    """The card is given `scales`, and acts as PyTorch does with `heeded`."""
    forward = next(
        each for each, (_, back) in UPSAMPLERS.items() if name in (each, *(back or "").split())
    )
    is_gradient, before, after = name != forward, (1, 2, *size), (1, 2, *new)
    function = _without_zero_scales(
        getattr(aten, UPSAMPLERS[forward][0] + "_backward" * is_gradient)
    )
    tensor = T(*(after if is_gradient else before), format=FORMATS[len(size)])
    case = (tensor, new, *[before] * is_gradient, *[False] * ("Nearest" not in name), *scales)

    def expected(*given):
        return function(*given[: -len(scales)], *heeded)

    rules = ("operator.unspecified",) * warns
    return oracle("aclnnUpsample" + name, expected, case, dtypes=dtype, soc=soc, warns=rules)


def _runs_of_2_in_41(grad, *_):
    """In float32, 20.5 - 0.5 is where the second run starts; the forward map says 21."""
    return torch.stack([grad[..., :20].sum(-1), grad[..., 20:].sum(-1)], -1)


def _runs_of_6_in_50(grad, *_):
    """In float32, 3 times the inverse of 6 / 50 is above 25, so the fourth run starts at 26."""
    return torch.stack([each.sum(-1) for each in grad.tensor_split([9, 17, 26, 34, 42], -1)], -1)


def _pairs_by_step_of_0_8(grad, *_):
    """The second element lies at 1.5 * 0.8 - 0.5, though the size stays."""
    return grad @ torch.tensor([[1, 0], [0.3, 0.7]], dtype=grad.dtype)


def _by_sizes_alone(grad, size, shape, *_):
    """PyTorch rounds the positions in so long a line to FLOAT."""
    centres = ((torch.arange(size[0]).double() + 0.5) * shape[2] / size[0] - 0.5).clamp(0)
    before, shares = centres.long(), centres.frac()
    sums = grad.new_zeros(shape).index_add(2, before, grad * (1 - shares))
    return sums.index_add(2, (before + 1).clamp(max=shape[2] - 1), grad * shares)


def _stretched_by_1_7(name, axes, soc):
    """Some positions lie on a border, where the last bit of the step decides."""
    one, ones = torch.tensor(1.0), [1] * (axes - 1)
    step = one / torch.tensor(1.7) if soc == "950" else torch.tensor(1 / 1.7)
    sources = ((torch.arange(34.0) + ("Exact" in name) / 2) * step).long()
    case = (T(1, 2, *ones, 20, format=FORMATS[axes]), [*ones, 34], *map(float, ones), 1.7)
    return oracle(
        f"aclnnUpsample{name}{axes}d", lambda x, *_: x[..., sources], case, dtypes="FLOAT", soc=soc
    )


test_the_950_inverts_a_scale_that_is_already_rounded = differential(
    *(
        _stretched_by_1_7(name, axes, soc)
        for name, axes in (("Nearest", 3), *(("NearestExact", each) for each in (1, 2, 3)))
        for soc in ("950", "A2")
    )
)

_NONE, _FIT, _SLIGHT = (0.0, 0.0), (2.6, 1.7), (1.2, 1.2)
test_scales_by_product = differential(
    _scaled("Nearest3d", "950", (1, 1, 5), (1, 1, 8), (0.0, 0.0, 1.7), (0.0, 0.0, 1.7)),
    _scaled("Nearest3d", "A2", (1, 1, 5), (1, 1, 8), (0.0, 0.0, 1.7), (0.0, 0.0, 0.0)),
    _scaled("Nearest2dV2", "950", (3, 5), (7, 8), (0.0, 1.7), (0.0, 1.7)),
    _scaled("Nearest2dV2", "950", (3, 5), (7, 8), _FIT, _NONE, "UINT8"),
    _scaled("Nearest2dV2", "A2", (4, 5), (4, 8), (1.2, 1.7), (0.0, 1.7)),
    _scaled("Nearest2dV2", "A2", (9, 5), (18, 8), (2.1, 1.7), (0.0, 1.7)),
    _scaled("NearestExact2d", "950", (4, 4), (4, 4), _SLIGHT, _NONE),
    _scaled("Nearest2dBackward", "310P", (3, 5), (7, 8), _FIT, _NONE),
    _scaled("Bilinear2d", "310P", (3, 5), (7, 8), _FIT, _NONE),
    _scaled("Bilinear2d", "A2", (3, 5), (7, 8), _FIT, _FIT),
    _scaled("Bilinear2dBackward", "A2", (3, 5), (7, 8), _FIT, _NONE),
    _scaled("Bicubic2d", "A2", (4, 5), (4, 8), (1.2, 1.7), (0.0, 1.7)),
    _scaled("Bicubic2dBackward", "950", (4, 4), (4, 4), _SLIGHT, _NONE),
    _scaled("Bilinear2dAA", "A2", (4, 4), (4, 4), _SLIGHT, _NONE),
    _scaled("Bilinear2dAA", "A2", (4, 5), (4, 8), (1.2, 1.7), (0.0, 1.7)),
    _scaled("Bicubic2dAA", "A2", (4, 5), (4, 8), (1.2, 1.7), (0.0, 1.7)),
    oracle(
        "aclnnUpsampleLinear1dBackward",
        _by_sizes_alone,
        (T(1, 1, 1_000_002, format="NCL"), [1_000_002], [1, 1, 400_001], False, 2.5),
        dtypes="FLOAT",
        soc="A2",
    ),
    *(
        oracle("aclnnUpsample" + name, _pairs_by_step_of_0_8, case, dtypes="FLOAT", soc="A2")
        for name, case in (
            ("Linear1dBackward", (T(1, 1, 2, format="NCL"), [2], [1, 1, 2], False, 1.25)),
            (  # a scale for one axis alone
                "Bilinear2dBackwardV2",
                (T(1, 1, 1, 2, format="NCHW"), [1, 2], [1, 1, 1, 2], False, 0.0, 1.25),
            ),
            (
                "Bilinear2dBackwardV2",
                (T(1, 1, 1, 2, format="NCHW"), [1, 2], [1, 1, 1, 2], False, 1.0, 1.25),
            ),
        )
    ),
    _scaled("Bilinear2dAABackward", "A2", (4, 4), (4, 4), _SLIGHT, _NONE),
    oracle(
        "aclnnUpsampleNearestExact1dBackward",
        _runs_of_2_in_41,
        (T(1, 1, 41), [41], [1, 1, 2], 0.0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnUpsampleNearest1dBackward",
        _runs_of_6_in_50,
        (T(1, 1, 50, format="NCL"), [50], [1, 1, 6], 0.0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnUpsampleNearest2dBackward",
        _runs_of_6_in_50,
        (T(1, 1, 2, 50, format="NCHW"), [2, 50], [1, 1, 2, 6], 0.0, 0.0),
        dtypes="FLOAT",
    ),
)
test_upsamplers = differential(*_upsamplers())
test_channels_last = differential(
    oracle(
        "aclnnUpsampleNearest2d",
        _channels_last(aten.upsample_nearest2d),
        (T(2, 3, 4, 2, format="NHWC"), [5, 3]),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnUpsampleBilinear2d",
        _channels_last(lambda x, size, *_: F.interpolate(x, size, mode="bilinear")),
        (T(1, 3, 5, 2, format="NHWC"), [7, 8], False, *_FIT),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(  # the documented result, which the A2 does not give
        "aclnnUpsampleBilinear2d",
        _channels_last(aten.upsample_bilinear2d),
        (T(1, 4, 6, 1, format="NHWC"), [6, 9], False, 1.5, 1.5),
        dtypes="FLOAT",
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnUpsampleBilinear2d",
        _channels_last(aten.upsample_bilinear2d),
        (T(2, 3, 4, 2, format="NHWC"), [5, 4], False, 0.0, 0.0),
        (T(1, 3, 4, 2, format="NHWC"), [1, 1], True, 0.0, 0.0),
        dtypes="DOUBLE",
    ),
    oracle(
        "aclnnUpsampleNearest2dBackward",
        _channels_last(
            lambda g, size, n, *scales: aten.upsample_nearest2d_backward(
                g, size, [n[0], n[3], *n[1:3]]
            )
        ),
        (T(2, 5, 3, 2, format="NHWC"), [5, 3], [2, 3, 4, 2], 0.0, 0.0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnUpsampleTrilinear3dBackward",
        _channels_last(aten.upsample_trilinear3d_backward),
        (T(1, 5, 3, 4, 2, format="NDHWC"), [5, 3, 4], [1, 2, 2, 4, 3], False, 0.0, 0.0, 0.0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnGridSampler3D",
        _channels_last(aten.grid_sampler_3d),
        (T(2, 3, 4, 5, 2, format="NDHWC"), T(2, 2, 1, 3, 3, low=-1, high=1), 0, 0, False),
        dtypes="FLOAT",
        soc="A2",
    ),
)


def _centres_of_pixels(channels, size, scale=0.0, dtype="FLOAT", soc="950", *, warns=False):
    return oracle(
        "aclnnUpsampleNearestExact2d",
        _channels_last(_without_zero_scales(aten._upsample_nearest_exact2d)),
        (T(1, 4, 4, channels, format="NHWC"), size, scale, scale),
        dtypes=dtype,
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


test_the_950_misses_the_centres_of_wide_pixels = differential(
    _centres_of_pixels(32, [2, 2], warns=True),
    _centres_of_pixels(32, [8, 6], warns=True),
    _centres_of_pixels(64, [6, 6], 1.5, "FLOAT16", warns=True),
    _centres_of_pixels(63, [6, 6], 1.5, "FLOAT16"),
    _centres_of_pixels(32, [8, 12]),  # whole multiples come from the same elements either way
    _centres_of_pixels(32, [8, 8], 2.0),
    _centres_of_pixels(32, [2, 2], soc="A2"),
)
test_the_950_shrinks_wide_pixels_although_the_size_stays = differential(
    *(
        oracle(
            "aclnnUpsampleNearest2dV2",
            lambda x, *_: x,
            (T(1, 4, 4, 32, format="NHWC"), [4, 4], scale, scale),
            dtypes="FLOAT",
            soc="950",
            warns=("operator.unspecified",) * warns,
        )
        for scale, warns in ((0.5, True), (0.9, False))
    )
)


def _first_run_of_two(grad, *_):
    """With a scale just over 1 the runs end at 2, 3 and so on, which leaves the last one empty."""
    return F.pad(torch.cat([grad[..., :2].sum(-1, keepdim=True), grad[..., 2:]], -1), (0, 1))


test_the_a2_scales_large_gradients_although_the_size_stays = differential(
    *(
        oracle(
            "aclnnUpsampleNearest2dBackward",
            _first_run_of_two if is_scaled else lambda grad, *_: grad,
            (T(*shape, format="NCHW"), shape[2:], shape, 1.0, 1.05),
            dtypes="FLOAT",
            soc=soc,
        )
        for shape, soc, is_scaled in (
            ((1, 2, 8, 16), "A2", True),
            ((1, 2, 7, 16), "A2", False),
            ((1, 2, 8, 16), "950", False),
        )
    )
)


def _gradient_of_doubled_pixels(size, channels, scales, soc="A2", *, warns=False):
    def expected(grad, *_):
        return F.avg_pool2d(grad, 2, divisor_override=1)

    new = [2 * each for each in size]
    return oracle(
        "aclnnUpsampleNearest2dBackward",
        _channels_last(expected),
        (T(1, *new, channels, format="NHWC"), new, [1, *size, channels], *scales),
        dtypes="FLOAT",
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


test_the_a2_misreads_the_size_of_small_gradients_in_nhwc = differential(
    _gradient_of_doubled_pixels((8, 15), 2, (2.0, 2.0), warns=True),
    _gradient_of_doubled_pixels((8, 16), 2, (2.0, 0.0), warns=True),
    _gradient_of_doubled_pixels((8, 16), 2, (2.0, 2.0)),
    _gradient_of_doubled_pixels((4, 4), 2, _NONE),
    _gradient_of_doubled_pixels((4, 4), 2, (2.0, 2.0), "950"),
)


def _taller_than_scaled(name, soc, height, *, warns=False):
    scales = (1.0,) * (name == "Nearest3d") + (2.0, 1.0)
    size, new = ((1, each, 3)[-len(scales) :] for each in (4, height))
    return _scaled(name, soc, size, new, scales, scales, warns=warns)


def _volume_with_scale_one(name, soc, *, warns=False):
    return oracle(
        "aclnnUpsample" + name,
        lambda grad, *_: grad[..., :2, :],  # each run has one row
        (T(1, 2, 2, 4, 3, format="NCDHW"), [2, 4, 3], [1, 2, 2, 2, 3], 1.0, 1.0, 1.0),
        dtypes="FLOAT",
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


test_nearest_scales_that_do_not_give_the_size = differential(
    _taller_than_scaled("Nearest2dV2", "A2", 11, warns=True),
    _taller_than_scaled("Nearest2dV2", "A2", 10),
    _taller_than_scaled("Nearest3d", "310P", 11, warns=True),
    _taller_than_scaled("Nearest3d", "950", 11),
    _volume_with_scale_one("Nearest3dBackward", "A2", warns=True),
    _volume_with_scale_one("NearestExact3dBackward", "A2", warns=True),
    _volume_with_scale_one("Nearest3dBackward", "950"),
)


def _at_rounded_pixels(dtype):
    """Moves each point to where its coordinates in pixels round to."""

    def gradients(grad, x, grid, interpolation, outside, aligns, mask):
        scale, shift = (torch.tensor(x.shape[:1:-1]).double() - int(aligns)) / 2, (not aligns) / 2
        pixels = ((grid + 1) * scale - shift).to(dtype).double()
        function = getattr(aten, f"grid_sampler_{grid.shape[-1]}d_backward")
        return function(grad, x, (pixels + shift) / scale - 1, interpolation, outside, aligns, mask)

    return gradients


def _far_points(axes, channels=2):
    """The first lies near 100.3 pixels, which rounds to 100.25 in FLOAT16 and 100 in BF16."""
    ones, rest = (1,) * (axes - 1), [0.25] * (axes - 1)
    labelled = functools.partial(T, format=FORMATS[axes])
    grid = labelled(1, *ones, 2, axes, values=[1177 / 2048, *rest, 0.7578125, *rest])
    tensors = labelled(1, channels, *ones, 2), labelled(1, channels, *[2] * (axes - 1), 128), grid
    for interpolation, outside in itertools.product((0, 2) if axes == 2 else (0,), (0, 1)):
        yield *tensors, interpolation, outside, False, [True, True]


test_sampling_gradients_in_halves = differential(
    *(
        each
        for axes, exact in ((2, aten.grid_sampler_2d_backward), (3, aten.grid_sampler_3d_backward))
        for name in [f"aclnnGridSampler{axes}DBackward"]
        for each in (
            oracle(name, _at_rounded_pixels(torch.bfloat16), *_far_points(axes), dtypes="BF16"),
            oracle(name, _at_rounded_pixels(torch.half), *_far_points(axes), dtypes="FLOAT16"),
            oracle(
                name,
                exact,
                *_sampling_cases(axes, is_gradient=True, interpolations=5 - axes),
                dtypes="FLOAT16 BF16",
                slack=8,
                soc="A2",
            ),
        )
    ),
    oracle(  # with so many channels, the 950 casts volumes to FLOAT
        "aclnnGridSampler3DBackward",
        aten.grid_sampler_3d_backward,
        *_far_points(3, channels=128),
        dtypes="BF16",
    ),
)


def _volume_gradients(format, shape, dtype="FLOAT", soc="950", *, warns=False, of_grad=None):
    """Of the nearest elements, so that rounded coordinates do not matter."""
    axis = -1 if format == "NDHWC" else 1

    def expected(grad, x, *others):
        of_x, of_grid = aten.grid_sampler_3d_backward(
            grad.movedim(axis, 1), x.movedim(axis, 1), *others
        )
        return of_x.movedim(1, axis), of_grid

    sampled = (1, 1, 1, 2, shape[-1]) if axis == -1 else (1, shape[1], 1, 1, 2)
    grid = T(1, 1, 1, 2, 3, values=[-1, -1, 1, 1, 1, -1], format=format)
    grad = T(*sampled, format=of_grad or format)
    return oracle(
        "aclnnGridSampler3DBackward",
        expected,
        (grad, T(*shape, format=format), grid, 1, 0, True, [True, True]),
        outputs=(T(*shape, format=format), T(1, 1, 1, 2, 3, format=format)),
        dtypes=dtype,
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


test_formats_of_volumes_that_the_950_misreads = differential(
    _volume_gradients("ND", (1, 2, 2, 3, 4), warns=True),
    _volume_gradients("NDHWC", (1, 2, 3, 4, 2), warns=True),
    _volume_gradients("NDHWC", (1, 2, 2, 2, 128), "FLOAT16", warns=True),
    _volume_gradients("NDHWC", (1, 2, 2, 2, 128)),
    _volume_gradients("NDHWC", (1, 2, 3, 4, 1)),
    _volume_gradients("ND", (1, 128, 2, 2, 2)),
    _volume_gradients("ND", (1, 2, 2, 2, 2)),
    _volume_gradients("ND", (1, 2, 2, 3, 4), "DOUBLE"),
    _volume_gradients("NDHWC", (1, 2, 3, 4, 2), soc="A2"),
    _volume_gradients("NCDHW", (1, 2, 2, 3, 4), of_grad="ND", warns=True),
    _volume_gradients("ND", (1, 2, 2, 3, 4), of_grad="NCDHW"),
    _volume_gradients("ND", (1, 2049, 2, 2, 2), warns=True),
    _volume_gradients("ND", (1, 2049, 2, 2, 2), soc="A2", warns=True),
    _volume_gradients("NCDHW", (1, 2049, 2, 2, 2), soc="A2"),
)
test_an_overflow_does_not_reach_a_point_without_slope = differential(
    oracle(
        "aclnnGridSampler3DBackward",
        aten.grid_sampler_3d_backward,
        *(
            (
                T(1, 1, 1, 1, 1, values=[torch.inf]),
                T(1, 1, 3, 3, 3),
                T(1, 1, 1, 1, 3, values=[x, 0, 0]),
                *(interpolation, 0, False, [True, True]),
            )
            for x, interpolation in ((0, 1), (3, 0))
        ),
        dtypes="FLOAT",
        soc="A2",
    ),
)
test_a_point_at_nan_has_no_gradient = differential(
    oracle(
        "aclnnGridSampler2DBackward",
        lambda grad, x, grid, *_: (torch.zeros_like(x), torch.zeros_like(grid)),
        *(
            (T(1, 2, 1, 1), T(1, 2, 3, 3), T(1, 1, 1, 2, values=[x, 0.5]), *modes, False, [1, 1])
            for x, *modes in ((torch.nan, 0, 1), (torch.nan, 1, 1), (torch.inf, 0, 2))
        ),
        dtypes="FLOAT",
        signed_zeros=False,
    ),
)


def _sampled_at(point, modes, expected, side=4, soc="950"):
    return oracle(
        "aclnnGridSampler2D",
        lambda *_: torch.full((1, 1, 1, 1), expected),
        (T(1, 1, side, side), T(1, 1, 1, 2, values=point), *modes, False),
        dtypes="FLOAT",
        soc=soc,
        signed_zeros=False,
    )


def _cubic_gradients_at(x, outside, soc, expected, grad=1.0):
    tensors = T(1, 1, 1, 1, values=[grad]), T(1, 1, 4, 4), T(1, 1, 1, 2, values=[x, 0.3])
    return oracle(
        "aclnnGridSampler2DBackward",
        expected,
        (*tensors, 2, outside, False, [True, True]),
        dtypes="FLOAT",
        soc=soc,
        slack=8,
        signed_zeros=False,
    )


def _only_of_grid(value):
    return lambda grad, x, grid, *_: (torch.zeros_like(x), torch.full_like(grid, value))


def _far_to_the_left(grad, x, grid, *others):
    return aten.grid_sampler_2d_backward(grad, x, grid.nan_to_num(-9, -9), *others)


test_points_that_are_not_finite = differential(
    _sampled_at([torch.nan, 0], (2, 0), 0.0),
    _sampled_at([0, torch.inf], (2, 0), torch.nan),
    _sampled_at([torch.nan, 0], (2, 1), torch.nan),
    _sampled_at([torch.inf, 0], (2, 2), torch.nan),
    _sampled_at([torch.nan, 0], (0, 0), torch.nan, 144, "A2"),
    _sampled_at([torch.nan, 2], (0, 0), 0.0, 144, "A2"),
    _sampled_at([torch.nan, 0], (0, 0), 0.0, 143, "A2"),
    _sampled_at([torch.nan, 0], (0, 0), 0.0, 144),
    _cubic_gradients_at(torch.nan, 0, "950", _only_of_grid(torch.nan)),
    _cubic_gradients_at(torch.nan, 1, "950", _only_of_grid(torch.nan)),
    _cubic_gradients_at(torch.nan, 0, "A2", _only_of_grid(0)),
    _cubic_gradients_at(torch.inf, 1, "A2", _far_to_the_left),
    _cubic_gradients_at(3, 0, "A2", _only_of_grid(0), grad=torch.inf),
)


@pytest.mark.parametrize(
    ("channels", "modes", "first", "is_deterministic", "warning"),
    [
        (2049, (0, 1), 0, False, "reads its memory as NHWC"),
        (2048, (0, 1), 0, False, None),
        (2049, (0, 0), 0, False, None),
        (1, (2, 0), -1, True, "loses gradients"),
        (1, (2, 0), 0, True, None),
        (1, (2, 1), -1, True, None),
        (1, (2, 0), -1, False, None),
    ],
)
def test_sampling_gradients_on_950(channels, modes, first, is_deterministic, warning):
    acl = Acl(soc="950", checks="all")
    acl.ok("aclrtCtxSetSysParamOpt", 0, int(is_deterministic))
    grad = acl.tensor(np.ones((1, channels, 1, 2), np.float32))[0]
    x, of_x = (acl.tensor(np.ones((1, channels, 4, 4), np.float32))[0] for _ in range(2))
    grid, of_grid = (acl.tensor(np.float32([[[[first, 0], [0, 0]]]]))[0] for _ in range(2))
    both = np.ones(2, bool)
    options = *modes, False, acl.aclCreateBoolArray(both.ctypes.data, 2)
    assert acl.run("aclnnGridSampler2DBackward", grad, x, grid, *options, of_x, of_grid) == 0
    assert [warning in each["message"] for each in acl.findings] == [True] * bool(warning)


test = differential(
    oracle(
        "aclnnUpsampleBicubic2dBackward",
        _without_zero_scales(aten.upsample_bicubic2d_backward),
        (T(1, 2, 3, 4), [3, 4], [1, 2, 2, 3], False, 0.0, 0.0),
        (T(1, 2, 3, 300), [3, 300], [1, 2, 5, 70], False, 0.0, 0.0),  # too long to be dense
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnResize",
        _resize,
        (T(2, 2, 4, 5, format="NCHW"), [1.0, 1.0, 1.5, 2.0], "bilinear"),
        (T(1, 2, 4, 5, format="NCHW"), [1.0, 1.0, 0.5, 1.5], "nearest"),
    ),
    oracle(  # 5 times the float nearest to 1.4 is just below 7
        "aclnnResize",
        lambda x, *_: F.interpolate(x, [7, 7], mode="bilinear"),
        (T(1, 2, 5, 5, format="NCHW"), [1.0, 1.0, 1.4, 1.4], "bilinear"),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnGridSampler2D",
        aten.grid_sampler_2d,
        *_sampling_cases(2, interpolations=3),
        (T(1, 1, 1, 3), T(1, 1, 3, 2, values=[-1, -1, 1, 1, 0.5, 0]), 1, 2, True),
        skip="DOUBLE",
    ),
    oracle("aclnnGridSampler3D", aten.grid_sampler_3d, *_sampling_cases(3)),
    oracle(
        "aclnnGridSampler2DBackward",
        aten.grid_sampler_2d_backward,
        *_sampling_cases(2, is_gradient=True, interpolations=3),
        skip="FLOAT16 BF16",
        slack=8,
    ),
    oracle(
        "aclnnGridSampler3DBackward",
        aten.grid_sampler_3d_backward,
        *_sampling_cases(3, is_gradient=True),
        skip="FLOAT16 BF16",
        slack=8,
    ),
    oracle(
        "aclnnAffineGrid",
        F.affine_grid,
        (T(2, 2, 3), [2, 1, 3, 4], False),
        (T(1, 3, 4), [1, 2, 2, 3, 4], True),
        (T(1, 2, 3), [1, 1, 1, 4], False),
    ),
)
