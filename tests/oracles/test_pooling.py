import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import Acl, int64s

aten = torch.ops.aten


def image(*shape, **options):
    return T(*shape, format={3: "NCL", 4: "NCHW", 5: "NCDHW"}[len(shape)], **options)


def places(*shape, area):
    return T(*shape, dtype="INT32", low=0, high=area, format=image(*shape).format)


def _averaging(function, count):
    """The oracle's divisor is None where the operator's is 0, and it has no cubeMathType."""
    return lambda *given: function(*given[: count - 1], given[count - 1] or None)


def _max_pool(x, kernel, strides, auto_pad, pads, dilations, ceil_mode):
    top, left, bottom, right = (list(pads) or [0]) * (4 // (len(pads) or 1))
    padded = F.pad(x.double(), [left, right, top, bottom], value=-torch.inf)
    return F.max_pool2d(padded, kernel, strides or 1, ceil_mode=bool(ceil_mode)).to(x.dtype)


def _routed(axes):
    """The indices are arbitrary here, so the gradient is that of gathering by them."""

    def gradient(grad, x, indices, *window):
        sums = torch.zeros_like(x).flatten(-axes)
        return sums.scatter_add(-1, indices.flatten(-axes).long(), grad.flatten(-axes)).view(
            x.shape
        )

    return gradient


def _channels_last(function):
    return lambda x, *others: [each.movedim(1, -1) for each in function(x.movedim(-1, 1), *others)]


TIES = {"values": [0, 1, 1, 0, 1, 0] * 6}


def _by_whole_window(function, count):
    return lambda *given: function(*given[: count - 1], 9)


def _by_rounded_factor(grad, x):
    """The multiples of 2^-24 are all that FLOAT16 has here; 1 / 10^6 is 16.8 of them."""
    return (grad * 17 * 2.0**-24).expand_as(x)


_OVERHANGING = ([3], [2], [0], True, True, 0, 0)
_FOLLOWS_CARD = {"dtypes": "FLOAT16", "warns": ("operator.unspecified",)}
test_divisors_of_a_card = differential(
    oracle(
        "aclnnAvgPool2d",
        _by_whole_window(aten.avg_pool2d, 7),
        (image(1, 2, 6, 6), *_OVERHANGING),
        soc="310P",
        **_FOLLOWS_CARD,
    ),
    oracle(
        "aclnnAvgPool2dBackward",
        _by_whole_window(aten.avg_pool2d_backward, 8),
        (image(1, 2, 3, 3), image(1, 2, 6, 6), *_OVERHANGING),
        soc="310P",
        **_FOLLOWS_CARD,
    ),
    oracle(  # in ceilMode, windows that fit are no cause for a warning
        "aclnnAvgPool2d",
        _averaging(aten.avg_pool2d, 7),
        (image(1, 2, 7, 7), *_OVERHANGING),
        dtypes="FLOAT16",
        soc="310P",
    ),
    oracle(
        "aclnnAvgPool2dBackward",
        lambda *given: aten.avg_pool2d_backward(*given[:7], None),
        (image(1, 2, 3, 3), image(1, 2, 6, 6), [2], [2], [0], False, False, 255, 0),
        soc="310P",
        **_FOLLOWS_CARD,
    ),
    oracle(  # the documented result, where a card stops counting at 2048
        "aclnnAvgPool2dBackward",
        _averaging(aten.avg_pool2d_backward, 8),
        (image(1, 1, 2), image(1, 64, 128), [64], [], [0], False, False, 0, 0),
        soc="310P",
        **_FOLLOWS_CARD,
    ),
    oracle(
        "aclnnAvgPool2dBackward",
        lambda grad, x, *_: (grad / 100).expand_as(x),
        (image(1, 2, 1, 1), image(1, 2, 10, 10), [10], [10], [1], False, False, 0, 0),
        **_FOLLOWS_CARD,
    ),
    oracle(
        "aclnnAvgPool2dBackward",
        lambda grad, x, *_: torch.zeros_like(x),
        (image(1, 1, 1, values=[1000]), image(1, 256, 256), [256], [], [0], False, True, 0, 0),
        dtypes="FLOAT16",
        warns=("precision.overflow",),
    ),
    oracle(  # a window that overhangs, which PyTorch refuses
        "aclnnAvgPool2dBackward",
        lambda grad, x, *_: (grad / 4).expand_as(x),
        (image(1, 2, 1, 1), image(1, 2, 2, 2), [3], [2], [0], False, True, 0, 0),
        dtypes="FLOAT",
    ),
    *(
        oracle(
            "aclnnAvgPool2d",
            lambda x, *_: aten.avg_pool2d(x, [2, 2]),
            (image(1, 2, 2, 8), [3, 2], [2], [0], False, True, 0, 0),
            dtypes="FLOAT",
            soc=soc,
        )
        for soc in ("A2", "950")
    ),
    oracle(  # with cubeMathType 1 the result is a FLOAT16, and 1 / 3 is not
        "aclnnAvgPool2dBackward",
        lambda grad, x, *_: (grad / 3).half().double().expand_as(x),
        (image(1, 1, 1, values=[1]), image(1, 2, 2), [2], [2], [0], False, True, 3, 1),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(  # HFLOAT32 has 11 fraction bits
        "aclnnAvgPool2dBackward",
        lambda grad, x, *_: torch.full_like(x, 0.25),
        (image(1, 1, 1, values=[1 + 2**-13]), image(1, 2, 2), [2], [2], [0], False, True, 0, 3),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(  # the documented result, which the 950 does not give
        "aclnnAvgPool3d",
        _averaging(aten.avg_pool3d, 7),
        (image(1, 3, 6, 6), [3], [], [1], False, True, 0),
        dtypes="FLOAT",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnAvgPool3d",
        _averaging(aten.avg_pool3d, 7),
        (image(1, 4, 4, 4), [2], [], [0], False, True, -3),
        dtypes="FLOAT",
        warns=("operator.unspecified",),
    ),
    oracle(  # other kernels serve a mean for each core, and windows of one element
        "aclnnAvgPool3d",
        _averaging(aten.avg_pool3d, 7),
        (image(9, 4, 4, 4), [2], [], [0], False, True, -3),
        (image(1, 2, 2, 2), [1], [], [0], False, True, -3),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnAdaptiveAvgPool2dBackward",
        _by_rounded_factor,
        (image(1, 1, 1, values=[1024]), image(1, 1000, 1000)),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnAdaptiveAvgPool3dBackward",
        _by_rounded_factor,
        (image(1, 1, 1, 1, values=[1024]), image(1, 100, 100, 100)),
        dtypes="FLOAT16",
    ),
)
test = differential(
    oracle(
        "aclnnAvgPool2d",
        _averaging(aten.avg_pool2d, 7),
        (image(2, 2, 6, 7), [3, 2], [2, 2], [1, 1], True, True, 0, 0),
        (image(2, 6, 7), [3], [], [1], True, False, 0, 1),
        (image(1, 1, 5, 5), [2, 2], [1], [0], False, True, -3, 0),
        (image(0, 1, 5, 5), [2, 2], [1], [0], False, True, 0, 0),
        (image(1, 1, 6, 6, edges=0), [1, 2], [1, 1], [0, 1], False, False, 0, 0),
        signed_zeros=False,
    ),
    oracle(
        "aclnnAvgPool3d",
        _averaging(aten.avg_pool3d, 7),
        (image(1, 2, 4, 6, 5), [2, 3, 2], [1, 2, 2], [1, 1, 0], True, True, 0),
        (image(2, 4, 4, 5), [3], [], [1], True, False, 0),
        (image(2, 4, 4, 5), [2], [1], [0], False, False, 5),
    ),
    oracle(
        "aclnnAvgPool2d",
        lambda x, *_: aten.avg_pool2d(x.half().double(), [2, 2]).half().double(),  # cubeMathType 2
        (image(1, 2, 4, 4), [2, 2], [2, 2], [0], False, True, 0, 2),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnAvgPool2dBackward",
        _averaging(aten.avg_pool2d_backward, 8),
        (image(2, 2, 4, 4), image(2, 2, 6, 7), [3, 2], [2, 2], [1, 1], True, True, 0, 0),
        (image(2, 3, 3), image(2, 6, 7), [3], [], [1], True, False, 0, 0),
        (image(1, 1, 2, 2), image(1, 1, 5, 5), [2], [2], [0], False, True, 3, 0),
    ),
    oracle(  # a window that overhangs, which PyTorch refuses
        "aclnnAvgPool3dBackward",
        lambda grad, x, *_: (grad / 2).expand_as(x),
        (image(1, 2, 1, 2, 2), image(1, 2, 2, 2, 2), [3, 1, 1], [2, 1, 1], [0], False, True, 0),
    ),
    oracle(
        "aclnnAvgPool3dBackward",
        _averaging(aten.avg_pool3d_backward, 8),
        (
            image(1, 2, 5, 4, 3),
            image(1, 2, 4, 6, 5),
            [2, 3, 2],
            [1, 2, 2],
            [1, 1, 0],
            True,
            True,
            0,
        ),
        (image(2, 2, 2, 2), image(2, 4, 4, 5), [3], [], [1], False, False, 0),
    ),
    oracle(
        "aclnnAdaptiveAvgPool2d",
        F.adaptive_avg_pool2d,
        (image(2, 2, 7, 5), [3, 4]),
        (image(2, 3, 4), [7, 1]),
    ),
    oracle(
        "aclnnAdaptiveAvgPool3d",
        F.adaptive_avg_pool3d,
        (image(1, 2, 5, 3, 7), [2, 4, 3]),
        (image(2, 2, 3, 4), [1, 1, 1]),
    ),
    oracle(
        "aclnnAdaptiveAvgPool2dBackward",
        aten._adaptive_avg_pool2d_backward,
        (image(2, 2, 3, 4), image(2, 2, 7, 5)),
        (image(2, 7, 1), image(2, 3, 4)),
    ),
    oracle(
        "aclnnAdaptiveAvgPool3dBackward",
        aten._adaptive_avg_pool3d_backward,
        (image(1, 2, 2, 4, 3), image(1, 2, 5, 3, 7)),
        (image(2, 1, 1, 1), image(2, 2, 3, 4)),
        skip="DOUBLE",
    ),
    oracle(
        "aclnnMaxPool",
        _max_pool,
        (T(2, 2, 6, 7), [3, 2], [2, 1], 0, [1, 0, 2, 1], [1, 1], 0),
        (T(2, 6, 7), [3], [2], 0, [], [], 1),
        (T(2, 5, 4), [2, 3], [], 0, [0, 1], [1], 0),
        (T(1, 8, 8, edges=0), [2], [1], 0, [1], [1], 0),
        signed_zeros=False,
    ),
    oracle(
        "aclnnMaxPool2dWithIndices",
        aten.max_pool2d_with_indices,
        (image(2, 2, 6, 7), [3, 2], [2, 2], [1, 1], [1, 1], True),
        (image(2, 7, 8), [3], [], [1], [2], False),
        (image(1, 6, 6, **TIES), [3], [1], [1], [1], False),
        (image(2, 8, 8, edges=0), [3, 2], [1], [1], [1], False),
        signed_zeros=False,
    ),
    oracle(
        "aclnnMaxPool3dWithArgmax",
        aten.max_pool3d_with_indices,
        (image(1, 2, 4, 6, 5), [2, 3, 2], [1, 2, 2], [1, 1, 0], [1], True),
        (image(1, 3, 3, 4, **TIES), [2], [1], [1], [1, 2, 1], False),
        (image(1, 4, 5, 5, edges=0), [2], [], [0], [1], False),
        signed_zeros=False,
    ),
    oracle(
        "aclnnAdaptiveMaxPool2d",
        aten.adaptive_max_pool2d,
        (image(2, 2, 7, 5), [3, 4]),
        (image(1, 6, 6, **TIES), [4, 7]),
        (image(2, 8, 8, edges=0), [3, 5]),
        signed_zeros=False,
    ),
    oracle(
        "aclnnAdaptiveMaxPool3d",
        lambda x, size: aten.adaptive_max_pool3d(x, size * (3 // len(size))),
        (image(1, 2, 5, 3, 7), [2, 4, 3]),
        (image(1, 3, 3, 4, **TIES), [2]),
    ),
    oracle(
        "aclnnMaxPool2dWithIndicesBackward",
        _routed(2),
        (
            image(2, 2, 3, 3),
            image(2, 2, 4, 4),
            places(2, 2, 3, 3, area=16),
            [2],
            [1],
            [0],
            [1],
            False,
        ),
    ),
    oracle(
        "aclnnMaxPool3dWithArgmaxBackward",
        _routed(3),
        (
            image(2, 2, 2, 2),
            image(2, 3, 3, 3),
            places(2, 2, 2, 2, area=27),
            [2],
            [1],
            [0],
            [1],
            False,
        ),
    ),
    oracle(
        "aclnnAdaptiveMaxPool2dBackward",
        _routed(2),
        (image(2, 3, 3), image(2, 2, 4), places(2, 3, 3, area=8)),
    ),
    oracle(
        "aclnnAdaptiveMaxPool3dBackward",
        _routed(3),
        (image(1, 2, 2, 2, 2), image(1, 2, 3, 2, 3), places(1, 2, 2, 2, 2, area=18)),
    ),
    oracle(
        "aclnnMaxUnpool2d",
        lambda x, indices, size: aten.max_unpool2d(x.double(), indices, size).to(x.dtype),
        (T(2, 1, 2), T(2, 1, 2, dtype="INT64", values=[5, 0, 2, 3]), [2, 3]),
    ),
)
test_channels_last = differential(
    oracle(
        "aclnnMaxPool2dWithIndices",
        _channels_last(aten.max_pool2d_with_indices),
        (T(2, 5, 6, 3, format="NHWC"), [3, 2], [2], [1], [1], False),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnMaxPool2dWithIndicesBackward",
        lambda *given: _routed(2)(
            *(each.movedim(-1, 1).contiguous() for each in given[:3])
        ).movedim(1, -1),
        (
            T(2, 3, 3, 2, format="NHWC"),
            T(2, 4, 4, 2, format="NHWC"),
            places(2, 3, 3, 2, area=16),
            *([2], [1], [0], [1], False),
        ),
        dtypes="FLOAT",
    ),
)


def test_unpooling_in_3d(acl):
    """Apart from the others, since its output cannot be strided."""
    x = torch.arange(96.0).mul(37).remainder(97).view(1, 2, 4, 2, 6)
    pooled, indices = F.max_pool3d(x, 2, return_indices=True)
    tensors = [acl.tensor(each.numpy())[0] for each in (pooled, indices)]
    arrays = [acl.aclCreateIntArray(int64s(each), 3) for each in (x.shape[2:], [2] * 3, [0] * 3)]
    out, address = acl.tensor(x.numpy())
    assert acl.run("aclnnMaxUnpool3d", *tensors, *arrays, out) == 0
    assert (
        acl.download(address, x.shape, "f4").tolist() == F.max_unpool3d(pooled, indices, 2).tolist()
    )


test_adaptive_results_stay_planar = differential(
    oracle(
        "aclnnAdaptiveMaxPool2d",
        lambda x, size: aten.adaptive_max_pool2d(x.movedim(-1, 1).contiguous(), size),
        (T(2, 4, 6, 3, format="NHWC"), [2, 2]),
        dtypes="FLOAT",
    ),
)


def _pooled_as_planes(x, size, stride, padding, *_):
    return aten.max_pool2d_with_indices(x, size, stride, padding)


test_a2_ignores_channels_last = differential(
    oracle(
        "aclnnMaxPool2dWithIndices",
        _pooled_as_planes,
        (T(2, 3, 4, 5, format="NHWC"), [3], [1], [1], [1], False),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnMaxPool3dWithArgmax",
        lambda x, *_: (x, torch.zeros_like(x, dtype=torch.int32)),
        (T(2, 1, 1, 1, 3, format="NDHWC"), [1], [1], [0], [1], False),
        dtypes="FLOAT",
        soc="A2",
        warns=("operator.unspecified",),
    ),
)
test_a_dilated_window_misses_the_image = differential(
    oracle(  # its columns are -1 and 2, so the position is that of column 2
        "aclnnMaxPool2dWithIndices",
        lambda *_: (torch.full((1, 3, 1), -torch.inf), torch.tensor([[[2], [4], [6]]])),
        (image(1, 3, 2), [1, 2], [1], [0, 1], [1, 3], False),
        dtypes="FLOAT",
    ),
)


def _large_windows(rows, channels=2, soc="950", *, warns=False):
    return oracle(
        "aclnnMaxPool2dWithIndices",
        aten.max_pool2d_with_indices,
        (image(1, channels, rows, 32), [32], [32], [0], [1], True),
        dtypes="FLOAT",
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


def _dilated_volumes(stride, dilation, soc, *, warns=False):
    pooled = 1, 1, 1, 1, (6 - dilation) // stride + 1
    tensors = image(*pooled), image(1, 1, 1, 1, 7), places(*pooled, area=7)
    return oracle(
        "aclnnMaxPool3dWithArgmaxBackward",
        _routed(3),
        (*tensors, [1, 1, 2], [stride], [0], [dilation], False),
        dtypes="FLOAT",
        soc=soc,
        warns=("operator.unspecified",) * warns,
    )


test_maxima_that_a_card_gets_wrong = differential(
    _large_windows(40, warns=True),
    _large_windows(64),
    _large_windows(40, channels=8),
    _large_windows(40, soc="A2"),
    _dilated_volumes(2, 2, "A2", warns=True),
    _dilated_volumes(2, 3, "A2"),
    _dilated_volumes(1, 2, "A2"),
    _dilated_volumes(2, 2, "950"),
    *(
        oracle(
            "aclnnAdaptiveMaxPool2d",
            _channels_last(aten.adaptive_max_pool2d),
            (T(1, 4, 5, channels, format="NHWC"), [2, 2]),
            dtypes="DOUBLE",
            warns=("operator.unspecified",) * (channels > 1),
        )
        for channels in (1, 3)
    ),
)


def _shares_in_float16(grad, x):
    return aten._adaptive_avg_pool2d_backward((grad / 4).half().double() * 4, x)


test_adaptive_means_by_products = differential(
    oracle(
        "aclnnAdaptiveAvgPool2d",
        lambda x, size: F.adaptive_avg_pool2d(x.half().double(), size),
        (image(1, 2, 5, 4), [3, 2]),
        dtypes="FLOAT",
        soc="910",
    ),
    oracle(
        "aclnnAdaptiveAvgPool2d",
        F.adaptive_avg_pool2d,
        (image(1, 2, 5, 4), [3, 2]),
        dtypes="FLOAT",
        soc="310P",
    ),
    oracle(
        "aclnnAdaptiveAvgPool2dBackward",
        _shares_in_float16,
        (image(1, 2, 2, 3), image(1, 2, 4, 6)),
        dtypes="FLOAT",
        soc="310P",
    ),
)


def _rules_of_gradient(soc, operator, side, pooled, *window):
    """Of phase 1, for one square image."""
    acl = Acl(soc=soc, checks="all")
    grad, x, indices, out = (
        acl.describe(acl.malloc(4 * size * size), (1, 1, size, size), dtype)
        for size, dtype in ((pooled, "FLOAT"), (side, "FLOAT"), (pooled, "INT32"), (side, "FLOAT"))
    )
    options = [*(acl.aclCreateIntArray(int64s([each]), 1) for each in window), False]
    assert acl.prepare(operator, grad, x, indices, *(options if window else ()), out)[0] == 0
    return acl.rules


@pytest.mark.parametrize(
    ("side", "pooled", "kernel", "stride", "dilation", "warns"),
    [
        (33, 16, 2, 2, 2, True),
        (35, 16, 3, 2, 2, True),
        (31, 15, 2, 2, 2, False),  # another kernel
        (33, 16, 3, 2, 1, False),
        (34, 16, 2, 2, 3, False),  # the windows interleave
    ],
)
def test_dilated_gradient_on_950(side, pooled, kernel, stride, dilation, warns):
    window = kernel, stride, 0, dilation
    rules = _rules_of_gradient("950", "aclnnMaxPool2dWithIndicesBackward", side, pooled, *window)
    assert rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize(
    ("soc", "side", "pooled", "warns"),
    [
        ("A2", 4100, 1000, True),
        ("A2", 4100, 1025, False),
        ("A2", 4096, 1000, False),
        ("950", 4100, 1000, False),
    ],
)
def test_adaptive_gradient_of_a_huge_image(soc, side, pooled, warns):
    rules = _rules_of_gradient(soc, "aclnnAdaptiveMaxPool2dBackward", side, pooled)
    assert rules == ["operator.unspecified"] * warns
