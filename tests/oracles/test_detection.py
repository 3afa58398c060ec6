"""Boxes, regions and deformable sampling, composed from PyTorch's grid_sample and autograd."""

import functools
import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle

NCHW = functools.partial(T, format="NCHW")
UNSPECIFIED = ("operator.unspecified",)


def gradients(function, grad, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*leaves), leaves, grad)


def at_pixels(images, x, y, outside="zeros"):
    height, width = images.shape[2:]
    grid = torch.stack(
        torch.broadcast_tensors((2 * x + 1) / width - 1, (2 * y + 1) / height - 1), -1
    )
    return F.grid_sample(images, grid, padding_mode=outside, align_corners=False)


def overlap(a, b, mode="iou", eps=0):
    def area(low, high):
        return (high - low + eps).clamp(0).prod(-1)

    shared = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    own, true = area(a[..., :2], a[..., 2:]), area(b[..., :2], b[..., 2:])
    return shared / (own + true - shared if mode == "iou" else true)


def corners(boxes, is_centred):
    centres, sides = boxes.split(2, -1)
    return torch.cat([centres - sides / 2, centres + sides / 2], -1) if is_centred else boxes


def iou(a, b, mode, eps, aligned):
    return overlap(a[:, None], b[:, None] if aligned else b, mode, eps)


def complete_iou(a, b, is_centred, _, mode):
    a, b = corners(a.T, is_centred), corners(b.T, is_centred)
    ratio = overlap(a, b, mode)
    hull = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
    apart = (a - b).view(-1, 2, 2).mean(1)
    turn = torch.atan2(*(b[:, 2:] - b[:, :2]).T) - torch.atan2(*(a[:, 2:] - a[:, :2]).T)
    v = 4 / math.pi**2 * turn**2
    return (ratio - (apart.norm(dim=1) / hull.norm(dim=1)) ** 2 - v * v / (1 - ratio + v))[
        None
    ], turn[None]


def suppress(boxes, scores, most, limit, floor, is_centred):
    boxes, rows = corners(boxes, is_centred), []
    for batch, kind in np.ndindex(scores.shape[:2]):
        overlaps, kept = overlap(boxes[batch, :, None], boxes[batch]), []
        for box in scores[batch, kind].argsort(descending=True, stable=True).tolist():
            if scores[batch, kind, box] > floor[0] and (overlaps[box, kept] <= limit[0]).all():
                kept.append(box)
        rows += [[batch, kind, box] for box in kept[: most[0]]]
    return torch.tensor(rows + [[-1] * 3] * 2)


def roi_align(x, boxes, scale, height, width, samples, ends, pool=F.avg_pool2d):
    results = []
    for image, *box in boxes.tolist():
        axes, grid = [], []
        for start, stop, bins in ((box[1], box[3], height), (box[0], box[2], width)):
            start, span = start * scale - (ends > 1) / 2, (stop + (ends == 1) - start) * scale
            span = span if ends > 1 else max(span, 1)
            grid.append(samples or math.ceil(span / bins))
            count = bins * grid[-1]
            axes.append(start + (torch.arange(count).double() + 0.5) * span / count)
        ys, xs = torch.meshgrid(*axes, indexing="ij")
        is_near = (ys >= -1) & (ys <= x.shape[2]) & (xs >= -1) & (xs <= x.shape[3])
        results.append(
            pool(at_pixels(x[int(image), None], xs[None], ys[None], "border") * is_near, grid)
        )
    return torch.cat(results)


def onnx_roi_align(x, boxes, images, mode, height, width, samples, scale):
    boxes, pool = torch.cat([images[:, None], boxes], 1), getattr(F, f"{mode}_pool2d")
    return roi_align(x, boxes, scale, height, width, samples, 0, pool)


def roi_align_v2(x, boxes, height, width, scale, samples, aligned):
    return roi_align(x, boxes, scale, height, width, samples, 2 * aligned)


def roi_align_backward(grad, boxes, shape, width, height, scale, samples, ends):
    forward = functools.partial(
        roi_align, boxes=boxes, scale=scale, height=height, width=width, samples=samples, ends=ends
    )
    return gradients(forward, grad, torch.zeros(shape).double())[0]


def roi_align_v2_backward(grad, boxes, shape, height, width, scale, samples, aligned):
    return roi_align_backward(grad, boxes, shape, width, height, scale, samples, 2 * aligned)


def roi_pool(x, boxes, height, width, down, across):
    """For boxes that scale to whole pixels, inside the image or wholly outside."""
    results, places = [], []
    for image, left, top, right, bottom in boxes.tolist():
        rows = slice(int(top * down), int((bottom + 1) * down))
        columns = slice(int(left * across), int((right + 1) * across))
        window = x[int(image), :, rows, columns]
        if not window.numel():
            results.append(x.new_zeros(x.shape[1], height, width))
            places.append(results[-1].long() - 1)
            continue
        largest, at = F.adaptive_max_pool2d(window, (height, width), return_indices=True)
        results.append(largest)
        places.append(torch.arange(x[0, 0].numel()).view(x.shape[2:])[rows, columns].take(at))
    return torch.stack(results), torch.stack(places)


def deformable_attention(value, sizes, starts, location, weights):
    (batch, _, heads, channels), total = value.shape, 0
    for level, ((height, width), start) in enumerate(zip(sizes.tolist(), starts, strict=True)):
        images = value[:, start : start + height * width].permute(0, 2, 3, 1)
        grid = 2 * location[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1
        samples = F.grid_sample(
            images.reshape(-1, channels, height, width), grid, align_corners=False
        )
        samples = samples.unflatten(0, (batch, heads))
        total = total + torch.einsum("bhcqp,bqhp->bqhc", samples, weights[:, :, :, level])
    return total.flatten(2)


def deformable_attention_backward(value, sizes, starts, location, weights, grad):
    return gradients(
        lambda v, *rest: deformable_attention(v, sizes, starts, *rest),
        grad,
        value,
        location,
        weights,
    )


def deform(x, offset, kernel, stride, padding, dilation, parts):
    rows, columns = offset.shape[2:]
    across, down, weights = offset.unflatten(1, (3, parts, *kernel)).unbind(1)
    samples = x.new_zeros(len(x), parts, x.shape[1] // parts, rows * kernel[0], columns * kernel[1])
    for part, i, j in itertools.product(range(parts), *map(range, kernel)):
        ys = (
            torch.arange(rows)[:, None] * stride[2]
            - padding[0]
            + i * dilation[2]
            + down[:, part, i, j]
        )
        xs = (
            torch.arange(columns) * stride[3] - padding[2] + j * dilation[3] + across[:, part, i, j]
        )
        taps = at_pixels(x.chunk(parts, 1)[part], xs, ys) * weights[:, part, None, i, j]
        samples[:, part, :, i :: kernel[0], j :: kernel[1]] = taps
    return samples.flatten(1, 2)


def deformable_conv(x, weight, offset, bias, kernel, stride, padding, dilation, groups, parts, _):
    samples = deform(x, offset, kernel, stride, padding, dilation, parts)
    return F.conv2d(samples, weight, bias, kernel, groups=groups), samples


def deformable_conv_backward(x, grad, samples, weight, offset, *geometry):
    bias = torch.zeros(len(weight)).double()
    found = gradients(
        lambda *each: deformable_conv(*each, *geometry)[0], grad, x, weight, offset, bias
    )
    of_weight = torch.nn.grad.conv2d_weight(
        samples, weight.shape, grad, geometry[0], groups=geometry[4]
    )
    return found[0], of_weight, *found[2:]


def random_boxes(*shape, seed=0, axis=-1):
    """As corners, or as centres and sides."""
    low, sides = (
        np.random.default_rng(seed)
        .uniform((1, 1, 2, 2), (4, 4, 5, 5), (*shape, 4))
        .T.reshape(2, 2, *shape[::-1])
    )
    return T(values=np.moveaxis(np.concatenate([low, low + sides]).T, -1, axis))


# One inside, one of less than a pixel, and one that reaches far beyond the image.
BOXES = np.array([[1, 1.25, 0.5, 11, 8.75], [0, 4, 4, 4.5, 4.25], [1, -5, 3, 19.5, 15]])
IMAGES, REGIONS, POOLED = NCHW(2, 3, 5, 7), T(values=BOXES), NCHW(3, 3, 2, 3)
WHOLE_BOXES = T(values=[[1, 2, 1, 11, 4], [0, 0, 0, 3, 2], [1, 40, 0, 45, 3], [1, 0, 0, 13, 4]])
FEATURES = torch.arange(140.0).mul(37).remainder(139).view(2, 2, 5, 7).double()
POOLING = torch.tensor(WHOLE_BOXES.values), 2, 3, 1.0, 0.5
LEVELS = (
    T(2, 11, 2, 8),
    T(values=[[2, 3], [1, 4]], dtype="INT32"),
    T(values=[0, 7], dtype="INT64"),
    T(2, 32, 2, 2, 3, 2, low=-0.3, high=1.3),
    T(2, 32, 2, 2, 3, low=0, high=1),
)
X, WEIGHT, OFFSET = (
    NCHW(2, 6, 5, 4),
    NCHW(4, 3, 2, 3, low=-1, high=1),
    NCHW(2, 54, 2, 3, low=-1.5, high=1.5),
)
GEOMETRY = [2, 3], [1, 1, 2, 1], [1, 0, 2, 1], [1, 1, 3, 2], 2, 3, True

test_against_pytorch = differential(
    oracle(
        "aclnnIou",
        iou,
        (random_boxes(3), random_boxes(5, seed=1), "iou", 0.0, False),
        (random_boxes(3), random_boxes(3, seed=1), "iof", 0.5, True),
        (T(values=[[0, 0, 1, 1]]), T(values=[[2, 2, 3, 3], [1, 0, 2, 1]]), "iou", 0.25, False),
    ),
    oracle(
        "aclnnCIoU",
        complete_iou,
        (random_boxes(1024, axis=0), random_boxes(1024, seed=1, axis=0), False, False, "iou"),
        (random_boxes(1024, axis=0), random_boxes(1024, seed=1, axis=0), True, False, "iof"),
    ),
    oracle(
        "aclnnNonMaxSuppression",
        suppress,
        (random_boxes(2, 12), T(2, 2, 12, low=0, high=1), [20], [0.25], [0.3], 0),
        (random_boxes(1, 12), T(1, 3, 12, low=0, high=1), [3], [0.5], [0.0], 1),
        soc="310P",
    ),
    oracle(
        "aclnnRoiAlign",
        onnx_roi_align,
        *(
            (IMAGES, T(values=BOXES[:, 1:]), T(values=BOXES[:, 0], dtype="INT32"), *rest)
            for rest in (("avg", 2, 3, 0, 0.5), ("max", 3, 2, 2, 0.5))
        ),
        soc="A2",
    ),
    oracle(
        "aclnnRoiAlignV2",
        roi_align_v2,
        (IMAGES, REGIONS, 2, 3, 0.5, 0, True),
        (IMAGES, REGIONS, 2, 2, 0.5, 3, False),
        soc="A2",
    ),
    oracle(
        "aclnnROIAlign", roi_align, *((IMAGES, REGIONS, 0.5, 2, 3, 2, ends) for ends in range(4))
    ),
    oracle(
        "aclnnRoiAlignV2Backward",
        roi_align_v2_backward,
        (POOLED, REGIONS, [2, 3, 5, 7], 2, 3, 0.5, 0, True),
        (POOLED, REGIONS, [2, 3, 5, 7], 2, 3, 0.5, 2, False),
    ),
    oracle(  # the 950 skips the boxes of no image
        "aclnnRoiAlignV2Backward",
        lambda grad, boxes, *rest: roi_align_v2_backward(grad[1:2], boxes[1:2], *rest),
        (POOLED, T(values=np.c_[[-1, 0, 2], BOXES[:, 1:]]), [2, 3, 5, 7], 2, 3, 0.5, 2, False),
    ),
    oracle(
        "aclnnROIAlignBackward",
        roi_align_backward,
        (POOLED, REGIONS, [2, 3, 5, 7], 3, 2, 0.5, 2, 1),
    ),
    oracle("aclnnRoiPoolingWithArgMax", roi_pool, (T(2, 2, 5, 7), WHOLE_BOXES, *POOLING[1:])),
    oracle(
        "aclnnRoiPoolingGradWithArgMax",
        lambda grad, *_: gradients(lambda x: roi_pool(x, *POOLING)[0], grad, FEATURES)[0],
        (
            T(4, 2, 2, 3),
            WHOLE_BOXES,
            T(values=roi_pool(FEATURES, *POOLING)[1].numpy(), dtype="INT32"),
            2,
            3,
            1.0,
        ),
    ),
    oracle("aclnnMultiScaleDeformableAttnFunction", deformable_attention, LEVELS),
    *(
        oracle(
            "aclnnMultiScaleDeformableAttnFunction",
            deformable_attention,
            (
                T(2, 11, 2, 32),
                LEVELS[1],
                T(values=[0, start], dtype="INT64"),
                T(2, 32, 2, 2, points, 2),
                T(2, 32, 2, 2, points),
            ),
            dtypes="FLOAT",
            soc="310P",
            warns=warns,
        )
        for points, start, warns in ((4, 6, ()), (3, 6, UNSPECIFIED), (4, 7, UNSPECIFIED))
    ),
    oracle(
        "aclnnMultiScaleDeformableAttentionGrad",
        deformable_attention_backward,
        (*LEVELS, T(2, 32, 16)),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnDeformableConv2d",
        deformable_conv,
        (X, WEIGHT, OFFSET, T(4), *GEOMETRY),
        (X, WEIGHT, OFFSET, None, *GEOMETRY),
    ),
    oracle(
        "aclnnDeformableConv2dBackward",
        deformable_conv_backward,
        (X, NCHW(2, 4, 2, 3), NCHW(2, 6, 4, 9), WEIGHT, OFFSET, *GEOMETRY),
        dtypes="FLOAT",
    ),
)


def _of_a_point(share):
    """The box is the centre of the pixel in row 1 and column 2."""

    def gradient(grad, boxes, shape, *_):
        result = torch.zeros(shape).double()
        result[0, :, 1, 2] = share * grad[0].sum((1, 2))
        return result

    return gradient


test_gradient_of_a_box_without_extent = differential(
    *(
        oracle(
            "aclnnRoiAlignV2Backward",
            _of_a_point(share),
            (
                NCHW(1, 2, 2, 2),
                T(1, 5, values=[0, 2.5, 1.5, 2.5, 1.5]),
                [1, 2, 4, 4],
                2,
                2,
                1.0,
                0,
                True,
            ),
            outputs=(NCHW(1, 2, 4, 4),),
            soc=soc,
        )
        for soc, share in (("950", 1), ("A2", 0))
    )
)


def _flat_before_the_map(value, sizes, starts, location, weights, grad):
    """Of the three points, only the last lies less than a whole pixel outside."""
    of_value, of_location, of_weights = deformable_attention_backward(
        value, sizes, starts, location, weights, grad
    )
    of_location[..., :2, :] = 0
    return of_value, of_location, of_weights


_AT_THE_EDGE = np.tile([[-0.125, 0.5], [0.5, -0.125], [-0.0625, 0.5]], (1, 32, 1, 1, 1, 1))

test_deformable_gradient_a_pixel_before_the_map = differential(
    oracle(
        "aclnnMultiScaleDeformableAttentionGrad",
        _flat_before_the_map,
        (
            T(1, 16, 1, 8),
            T(values=[[4, 4]], dtype="INT32"),
            T(values=[0], dtype="INT32"),
            T(values=_AT_THE_EDGE),
            T(1, 32, 1, 1, 3, low=0.25, high=1),
            T(1, 32, 8),
        ),
        dtypes="FLOAT",
    )
)


def _strays(channels, points):
    """One map of ones. The first queries have a point at NaN, at infinity, and far outside."""
    location, weights = np.full((1, 32, 1, 1, points, 2), 0.5), np.ones((1, 32, 1, 1, points))
    location[0, :3, 0, 0, 0, 0] = np.nan, np.inf, 5
    weights[0, 2, 0, 0, 0] = np.inf
    sizes, starts = T(values=[[2, 2]], dtype="INT32"), T(values=[0], dtype="INT32")
    value = T(values=np.ones((1, 4, 1, channels)))
    return value, sizes, starts, T(values=location), T(values=weights)


def _counts_of_points(spoilt):
    def counts(value, sizes, starts, location, weights):
        result = torch.full((1, 32, value.shape[-1]), float(weights.shape[-1]))
        result[0, :3] -= 1
        result[0, spoilt] = math.nan
        return result

    return counts


test_deformable_attention_with_stray_points = differential(
    *(
        oracle(
            "aclnnMultiScaleDeformableAttnFunction",
            _counts_of_points(spoilt),
            _strays(channels, points),
            dtypes="FLOAT",
            soc=soc,
        )
        for soc, channels, points, spoilt in (
            ("950", 32, 2, [0, 2]),
            ("950", 64, 2, []),
            ("A2", 32, 2, [0, 1, 2]),
            ("A2", 32, 3, []),
        )
    )
)


def _without_strays(value, sizes, starts, location, weights, grad):
    """The first three queries have no sample, so no gradient."""
    of_value, *others = deformable_attention_backward(
        value, sizes, starts, location[:, 3:], weights[:, 3:], grad[:, 3:]
    )
    return of_value, *(torch.cat([0 * each[:, :3], each], 1) for each in others)


test_deformable_gradient_with_stray_points = differential(
    oracle(
        "aclnnMultiScaleDeformableAttentionGrad",
        _without_strays,
        (*_strays(8, 1), T(values=np.r_[[np.inf] * 8, np.ones(31 * 8)].reshape(1, 32, 8))),
        dtypes="FLOAT",
    )
)


def _of_the_first_level(value, sizes, starts, location, weights):
    return deformable_attention(value, sizes[:1], starts[:1], location, weights)


_EMPTY_LEVEL = LEVELS[0], T(values=[[2, 3], [0, 4]], dtype="INT32"), *LEVELS[2:]

test_deformable_attention_with_an_empty_map = differential(
    oracle(
        "aclnnMultiScaleDeformableAttnFunction", _of_the_first_level, _EMPTY_LEVEL, dtypes="FLOAT"
    ),
    oracle(
        "aclnnMultiScaleDeformableAttentionGrad",
        lambda value, sizes, starts, *rest: deformable_attention_backward(
            value, sizes[:1], starts[:1], *rest
        ),
        (*_EMPTY_LEVEL, T(2, 32, 16)),
        dtypes="FLOAT",
    ),
)


def _gradient_in_row_1(*row):
    return lambda *_: F.pad(torch.tensor(row).view(1, 1, 1, 4), (0, 0, 1, 0))


test_gradient_of_a_box_that_is_not_finite = differential(
    *(
        oracle(
            "aclnnRoiAlignV2Backward",
            _gradient_in_row_1(*row),
            (
                NCHW(1, 1, 1, 1, values=[grad]),
                T(1, 5, values=[0, left, 1, right, 2]),
                [1, 1, 2, 4],
                *(1, 1, 1.0, samples, True),
            ),
            outputs=(NCHW(1, 1, 2, 4),),
        )
        for grad, left, right, samples, row in (
            (1, math.nan, 2, 0, (math.nan, math.nan, 0, 0)),
            (1, 1, math.inf, 1, (math.nan, math.nan, 0, 0)),
            (math.inf, -0.5, 0.5, 1, (math.inf, 0, 0, 0)),
        )
    )
)

test_iou_of_many_true_boxes = differential(
    *(
        oracle(
            "aclnnIou",
            iou,
            (random_boxes(1), random_boxes(count, seed=1), "iou", 0.0, False),
            dtypes="FLOAT",
            soc=soc,
            warns=warns,
        )
        for soc, count, warns in (("A2", 2560, ()), ("A2", 2561, UNSPECIFIED), ("310P", 2561, ()))
    )
)
