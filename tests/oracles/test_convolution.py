import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle

FORMATS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}


def image(*shape, **options):
    return T(*shape, format=FORMATS[len(shape)], **options)


def _convolution(x, weight, bias, stride, padding, dilation, transposed, extra, groups, mode=0):
    axes = len(stride)
    sides = list(padding) if len(padding) > axes else [n for n in padding for _ in range(2)]
    sides = [n for at in reversed(range(axes)) for n in sides[2 * at : 2 * at + 2]]
    others = (stride, [0] * axes, dilation, transposed, extra or [0] * axes, groups)
    if transposed:
        return F.pad(torch.convolution(x, weight, bias, *others), [-n for n in sides])
    return torch.convolution(F.pad(x, sides), weight, bias, *others)


def _channels_last(x, weight, bias, *others):
    return _convolution(x.movedim(-1, 1), weight, bias, *others).movedim(1, -1)


def _gradients(
    grad, x, weight, sizes, stride, padding, dilation, transposed, extra, groups, mask, _
):
    leaves = [each.clone().requires_grad_() for each in (x, weight, grad.new_zeros(grad.shape[1]))]
    result = _convolution(*leaves, stride, padding, dilation, transposed, extra, groups)
    gradients = torch.autograd.grad(result, leaves, grad)
    return [each if is_wanted else None for each, is_wanted in zip(gradients, mask, strict=True)]


def _backward_of(case, mask=(True, True, True)):
    x, weight, _, *geometry, _ = case
    extras = geometry[4] if geometry[3] else [0] * len(geometry[0])
    # A card has no gradients where the extra padding reaches the stride.
    geometry[4] = [min(extra, step - 1) for extra, step in zip(extras, geometry[0], strict=True)]
    shape = _convolution(torch.ones(x.shape), torch.ones(weight.shape), None, *geometry).shape
    return (image(*shape), x, weight, [shape[1]], *geometry, list(mask), 0)


CASES = [
    (image(2, 4, 6, 5), image(6, 2, 3, 2), T(6), [2, 1], [1, 0], [1, 2], False, [0, 0], 2, 0),
    (image(1, 2, 5, 5), image(3, 2, 3, 3), None, [1, 2], [0, 1, 2, 0], [1, 1], False, None, 1, 0),
    (image(2, 3, 9), image(3, 1, 4), T(3), [1], [0], [1], False, [0], 3, 0),
    (
        image(1, 2, 4, 3, 4),
        image(2, 2, 2, 3, 1),
        T(2),
        [2, 1, 2],
        [1, 1, 0],
        [1, 1, 1],
        False,
        None,
        1,
        0,
    ),
    (image(2, 4, 3), image(4, 3, 5), T(6), [3], [1], [2], True, [2], 2, 0),
    (image(1, 2, 3, 4), image(2, 3, 2, 3), T(3), [1, 2], [1, 0, 0, 2], [3, 1], True, [2, 1], 1, 0),
    (
        image(1, 2, 2, 3, 2),
        image(2, 1, 2, 2, 3),
        None,
        [2, 1, 2],
        [0, 1, 1],
        [1, 1, 1],
        True,
        [1, 0, 0],
        1,
        0,
    ),
]
SMALL = {"low": -0.3, "high": 0.3}
# Unfolded in several parts: by rows, and by images.
LARGE = [
    (
        image(n, 8, size, size, **SMALL),
        image(2, 8, 5, 5, **SMALL),
        None,
        [1, 1],
        [2, 2],
        [1, 1],
        False,
        [0, 0],
        1,
        0,
    )
    for n, size in ((1, 80), (5, 40))
]
# Enough filters and columns that windows share their unfolded rows.
WIDE = [
    (image(*x, **SMALL), image(*weight, **SMALL), T(16), stride, padding, gaps, False, None, 1, 0)
    for x, weight, stride, padding, gaps in (
        ((5, 2, 7, 131), (16, 2, 3, 2), [1, 1], [1, 0], [1, 1]),
        ((3, 3, 9, 99), (16, 3, 3, 3), [2, 2], [0, 1, 2, 0], [1, 2]),
        ((2, 2, 4, 9, 10), (16, 2, 2, 3, 1), [1, 1, 1], [1, 1, 0], [1, 1, 1]),
        ((9, 2, 3, 50), (16, 2, 2, 3), [1, 1], [0, 0], [1, 1]),  # threads share the images
    )
]
GRADIENT_OUTPUTS = (None, None, T(format="ND"))

test = differential(
    oracle(
        "aclnnConvolution",
        _convolution,
        *CASES,
        *WIDE,
        (image(1, 2, 7), image(2, 2, 3), None, [2], [2, 0], [1], False, None, 1, 0),
        (image(0, 2, 7), image(2, 2, 3), None, [1], [0], [1], False, None, 1, 0),
        (image(1, 1, 30, edges=0), image(1, 1, 2), None, [1], [0], [1], False, None, 1, 0),
        signed_zeros=False,
    ),
    oracle(
        "aclnnConvolutionBackward",
        _gradients,
        *map(_backward_of, CASES),
        _backward_of(CASES[0], (False, True, False)),
        _backward_of(CASES[4], (True, False, False)),
        outputs=GRADIENT_OUTPUTS,
    ),
    oracle(
        "aclnnConvDepthwise2d",
        lambda x, weight, size, bias, *others: F.conv2d(x, weight, bias, *others[:3], x.shape[1]),
        (image(2, 3, 6, 5), image(6, 1, 3, 2), [3, 2], T(6), [2, 1], [1, 0], [1, 2], 0),
        (image(1, 2, 3, 3), image(2, 1, 3, 3), [3, 3], None, [1, 1], [0, 0], [1, 1], 0),
    ),
    oracle(
        "aclnnConvTbc",
        lambda x, weight, bias, pad, mode: torch.conv_tbc(x, weight, bias, pad),
        (T(6, 2, 3), T(3, 3, 4), T(4), 1, 0),
        (T(2, 1, 2), T(2, 2, 1), T(1), 0, 0),
    ),
    oracle(
        "aclnnConvTbcBackward",
        lambda grad, x, weight, *_: (x, weight, torch.ones_like(grad).sum((0, 1))),
        (T(6, 2, 4), T(6, 2, 0), T(3, 0, 4), T(4), 1, 0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnConvTbcBackward",
        lambda *arguments: torch.ops.aten.conv_tbc_backward(*arguments[:-1]),
        (T(6, 2, 4), T(6, 2, 3), T(3, 3, 4), T(4), 1, 0),
    ),
    oracle(
        "aclnnIm2col",
        lambda x, *window: F.unfold(x.to(torch.complex128), *window).to(x.dtype),
        (T(2, 3, 5, 6), [2, 3], [2, 1], [1, 0], [1, 2]),
        (T(2, 3, 3), [3, 3], [1, 1], [0, 0], [1, 1]),
        (T(0, 2, 3, 3), [2, 2], [1, 1], [0, 0], [1, 1]),
    ),
    oracle(
        "aclnnIm2colBackward",
        F.fold,
        (T(2, 12, 10), [5, 6], [2, 3], [2, 1], [1, 0], [1, 2]),
        (T(9, 2), [3, 4], [3, 3], [1, 1], [0, 0], [1, 1]),
    ),
)
test_large_and_channels_last = differential(
    oracle("aclnnConvolution", _convolution, CASES[2], *LARGE, dtypes="FLOAT"),
    oracle(
        "aclnnConvolutionBackward",
        _gradients,
        *map(_backward_of, [CASES[2], *LARGE]),
        dtypes="FLOAT",
        slack=4,
    ),
    oracle(
        "aclnnConvolution",
        _channels_last,
        (
            T(1, 3, 4, 3, 2, format="NDHWC"),
            image(4, 2, 2, 3, 1),
            T(4),
            [1, 1, 1],
            [0, 1, 0],
            [1, 1, 1],
            False,
            None,
            1,
            0,
        ),
        dtypes="FLOAT",
        soc="A2",
    ),
)
