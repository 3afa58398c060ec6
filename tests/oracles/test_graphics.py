"""Point clouds, meshes and blends of images."""

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.low_bits import Tensor, call


def chamfer_backward(first, second, to_second, to_first, *grads):
    clouds = [each.clone().requires_grad_() for each in (first, second)]
    distances = [
        (own - other.take_along_dim(index.long()[..., None], 1)).square().sum(-1)
        for own, other, index in zip(clouds, clouds[::-1], (to_second, to_first), strict=True)
    ]
    return torch.autograd.grad(distances, clouds, grads)


def interpolate_backward(grad, index, weight, count):
    known = grad.new_zeros(*grad.shape[:2], count).requires_grad_()
    neighbours = torch.stack([each[:, at.long()] for each, at in zip(known, index, strict=True)])
    result = torch.autograd.grad((neighbours * weight[:, None]).sum(-1), known, grad.flatten(2))[0]
    return result.view(*result.shape, *grad.shape[3:])


def rasterize(vertices, faces, _, width, height, *rest):
    """Solves in clip space for each pixel's ray, where the weights need no correction."""
    ys, xs = torch.meshgrid(
        *(torch.linspace(-1, 1, n).double() for n in (height, width)), indexing="ij"
    )
    rays = torch.stack([xs, ys, torch.ones_like(xs)], -1)
    triangles = vertices[faces.long()]
    weights = torch.linalg.solve(triangles[..., [0, 1, 3]].mT, rays[:, :, None, :, None])[..., 0]
    depths = (weights * triangles[..., 2]).sum(-1).masked_fill((weights < 0).any(-1), torch.inf)
    depth, face = depths.min(-1)
    chosen = weights.take_along_dim(face[..., None, None], 2)[:, :, 0]
    is_hit = depth.isfinite()
    return (face + 1) * is_hit, chosen / chosen.sum(-1, keepdim=True) * is_hit[..., None]


def blend(back, front, weights):
    behind, shares = back.half(), weights.half()
    mixed = behind - behind * shares + front.half() * shares
    exact = torch.lerp(back.double(), front.double(), weights.double())
    assert (mixed - exact).abs().max() < 0.3  # the kernels' steps only add rounding
    return mixed.double() if back.is_floating_point() else mixed.round().byte()


def opacity(alpha):
    return alpha.half() * torch.tensor(1 / 255).half()


def indices(*shape, high):
    return T(*shape, dtype="INT32", low=0, high=high)


RGB, ALPHA = T(4, 8, 3, low=0, high=256), T(4, 8, 1, values=np.linspace(0, 255, 32))
MESH = np.random.default_rng(3).uniform((-2, -2, -1, 1), (2, 2, 1, 2), (9, 4))

test_against_pytorch = differential(
    oracle(
        "aclnnChamferDistanceBackward",
        chamfer_backward,
        (T(2, 4, 2), T(2, 3, 2), indices(2, 4, high=3), indices(2, 3, high=4), T(2, 4), T(2, 3)),
        (T(1, 4, 3), T(1, 3, 3), indices(1, 4, high=3), indices(1, 3, high=4), T(1, 4), T(1, 3)),
    ),
    oracle(
        "aclnnChamferDistanceBackward",
        chamfer_backward,
        (T(2, 4, 2), T(2, 3, 2), indices(2, 4, high=3), indices(2, 3, high=4), T(2, 4), T(2, 3)),
        soc="A2",
        warns=("operator.unspecified",),
    ),
    *(
        oracle(
            "aclnnThreeInterpolateBackward",
            interpolate_backward,
            (grad, indices(2, 5, 3, high=4), T(2, 5, 3), 4),
            soc=soc,
        )
        for soc, grad in (("950", T(2, 3, 5)), ("A2", T(2, 3, 5, 1, format="NCHW")))
    ),
    oracle(  # the A2 reads only the elements of indices and factors
        "aclnnChamferDistanceBackward",
        lambda a, b, *rest: chamfer_backward(a, b, *(each.view(2, 3) for each in rest)),
        (T(2, 3, 2), T(2, 3, 2), indices(6, high=3), indices(2, 3, 1, high=3), T(6), T(3, 2)),
        soc="A2",
    ),
    oracle(
        "aclnnThreeInterpolateBackward",
        lambda grad, at, by, m: interpolate_backward(grad, at.view(2, 5, 3), by.view(2, 5, 3), m),
        (T(2, 3, 5, 1, format="NCHW"), indices(10, 3, high=4), T(30), 4),
        soc="A2",
    ),
    oracle(
        "aclnnRasterizer",
        rasterize,
        (
            T(values=MESH),
            T(values=[[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 1, 2], [8, 4, 0]], dtype="INT32"),
            None,
            17,
            12,
            0.0,
            0,
        ),
        soc="A2",
    ),
    oracle(
        "aclnnBackgroundReplace",
        blend,
        (RGB, RGB, T(4, 8, 1, low=0, high=1)),
        (T(4, 2, low=0, high=256), T(4, 2, low=0, high=256), T(4, 2, low=0, high=1)),
        soc="310P",
    ),
    oracle(
        "aclnnBlendImagesCustom",
        lambda rgb, alpha, frame: blend(frame, rgb, opacity(alpha)),
        (RGB, ALPHA, RGB),
        soc="310P",
    ),
    oracle(
        "aclnnMrgbaCustom",
        lambda rgb, alpha: (rgb * opacity(alpha)).floor().byte(),
        (RGB, ALPHA),
        soc="310P",
    ),
)


def _many_channels(batch, channels, points, dtype="FLOAT", *, warns=False):
    grad = T(batch, channels, points, 1, format="NCHW")
    return oracle(
        "aclnnThreeInterpolateBackward",
        interpolate_backward,
        (grad, indices(batch, points, 3, high=4), T(batch, points, 3), 4),
        dtypes=dtype,
        soc="A2",
        warns=("operator.unspecified",) * warns,
    )


test_the_a2_misreads_later_channels = differential(
    _many_channels(1, 17, 17, "FLOAT16", warns=True),
    _many_channels(1, 17, 16, "FLOAT16"),
    _many_channels(1, 17, 2, warns=True),
    _many_channels(12, 17, 2),
    _many_channels(1, 16, 17),
)


@pytest.mark.parametrize(("width", "left", "warns"), [(41, -2, 1), (41, 0, 0), (40, -2, 0)])
def test_a_card_misplaces_the_first_pixel_of_a_row(width, left, warns):
    """In float32, 41 times the inverse of 41 is below 1."""
    corners = Tensor("FLOAT", [[left, -2, 0, 1], [9, -2, 0, 1], [left, 9, 0, 1]])
    results = Tensor("INT32", shape=(2, width)), Tensor("FLOAT", shape=(2, width, 3))
    arguments = corners, Tensor("INT32", [[0, 1, 2]]), None, width, 2, 0.0, 0, *results
    call("aclnnRasterizer", *arguments, soc="A2", rules=["operator.unspecified"] * warns)
    if left < -1:
        np.testing.assert_allclose(results[1].values[1, 0], np.array([7, 1, 3]) / 11, 1e-5)


def test_a_mesh_without_faces_covers_no_pixel():
    mesh = Tensor("FLOAT", MESH), Tensor("INT32", np.zeros((0, 3)))
    results = Tensor("INT32", np.ones((2, 4))), Tensor("FLOAT", np.ones((2, 4, 3)))
    call("aclnnRasterizer", *mesh, None, 4, 2, 0.0, 0, *results, soc="A2")
    assert not any(each.values.any() for each in results)


def test_the_950_skips_a_point_without_a_neighbour():
    clouds = Tensor("FLOAT", [[[1, 2], [3, 4]]]), Tensor("FLOAT", [[[0, 1]]])
    nearest = Tensor("INT32", [[0, -1]]), Tensor("INT32", [[2]])
    grads = Tensor("FLOAT", [[3, np.nan]]), Tensor("FLOAT", [[5]])
    outputs = [Tensor("FLOAT", shape=each.shape) for each in clouds]
    call("aclnnChamferDistanceBackward", *clouds, *nearest, *grads, *outputs)
    assert [each.values.ravel().tolist() for each in outputs] == [[6, 6, 0, 0], [-6, -6]]
