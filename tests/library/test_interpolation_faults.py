"""Calls that a card's interpolating kernels get wrong, and neighbours that they get right."""

import numpy as np
import pytest
from support.library import Acl, int64s

NHWC = 1
WARNS = ["operator.unspecified"]


def _ints(acl, values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def _ones(acl, shape):
    return acl.tensor(np.ones(shape, "f4"))[0]


def _rules(soc, name, before, size, scale=0.0):
    acl, after = Acl(soc=soc), (*before[:2], *size)
    sizes = [_ints(acl, size)]
    if name.endswith(("Backward", "Grad")):
        sizes, before, after = [*sizes, _ints(acl, before)], after, before
    sizes += [] if name.startswith("Nearest") else [False]  # alignCorners
    arguments = (_ones(acl, before), *sizes, *[scale] * len(size), _ones(acl, after))
    assert acl.run("aclnnUpsample" + name, *arguments) == 0
    return acl.rules


@pytest.mark.parametrize(
    ("soc", "before", "size", "rules"),
    [
        ("950", (1, 2, 1, 3, 4), (1, 6, 4), WARNS),
        ("950", (1, 1, 1, 3, 4), (1, 3, 2), WARNS),
        ("950", (1, 1, 1, 3, 4), (1, 6, 4), []),  # one plane
        ("950", (1, 1, 1, 1, 4), (1, 1, 8), []),  # one row
        ("950", (1, 2, 2, 3, 4), (4, 3, 4), []),
        ("950", (1, 2, 2, 3, 4), (2, 6, 8), []),
        ("950", (1, 2, 2, 3, 102), (2, 3, 2), []),  # on the AI CPU
        ("A2", (1, 2, 1, 3, 4), (1, 6, 4), []),
    ],
)
def test_the_950_misreads_when_only_the_height_or_the_width_changes(soc, before, size, rules):
    assert _rules(soc, "Trilinear3d", before, size) == rules


@pytest.mark.parametrize(
    ("soc", "name"),
    [
        ("950", "Trilinear3d"),
        ("A2", "Trilinear3d"),
        ("A2", "Trilinear3dBackward"),
        ("A2", "Bilinear2dAA"),
        ("A2", "Bilinear2dAABackward"),
        ("A2", "Bicubic2dAA"),
        ("A2", "Bicubic2dAAGrad"),
        ("A2", "NearestExact1dBackward"),
        ("A2", "NearestExact2dBackward"),
    ],
)
def test_a_scale_of_one_is_reported_if_the_size_changes(soc, name):
    axes = next(count for count in (1, 2, 3) if f"{count}d" in name)
    before = (1, 2, *[3] * axes)
    assert _rules(soc, name, before, [6] * axes, 1.0) == WARNS
    assert _rules(soc, name, before, [3] * axes, 1.0) == []


def test_bicubic_scales_of_one_may_lose_a_column_unchecked():
    assert _rules("A2", "Bicubic2d", (1, 2, 3, 5), (3, 4), 1.0) == WARNS
    assert _rules("950", "Bicubic2d", (1, 2, 3, 5), (3, 4), 1.0) == []


def _cubic_gradient(soc, name, grad, size, *options, is_deterministic):
    acl, shape = Acl(soc=soc), (1, 1, *size)
    acl.ok("aclrtCtxSetSysParamOpt", 0, int(is_deterministic))
    source, _ = acl.tensor(np.float32(grad)[None, None])
    address = acl.malloc(4 * size[0] * size[1])
    sizes = _ints(acl, np.shape(grad)), _ints(acl, shape)
    out = acl.describe(address, shape, "FLOAT")
    assert acl.run("aclnnUpsampleBicubic2d" + name, source, *sizes, *options, out) == 0
    return acl.download(address, size, "f4"), acl.rules


@pytest.mark.parametrize(
    ("soc", "is_deterministic", "rules"),
    [("950", False, WARNS), ("950", True, []), ("A2", False, [])],
)
def test_the_950_moves_a_single_aligned_cubic_gradient(soc, is_deterministic, rules):
    result, found = _cubic_gradient(
        soc, "AAGrad", [[8]], (1, 3), True, 0.0, 0.0, is_deterministic=is_deterministic
    )
    assert (result.tolist(), found) == ([[9, -1, 0]], rules)  # the filter at 0.5 and 1.5


@pytest.mark.parametrize(
    ("soc", "is_deterministic", "is_skipped"),
    [("A2", True, True), ("A2", False, False), ("950", True, False)],
)
def test_a_deterministic_a2_skips_a_cubic_axis_that_stays(soc, is_deterministic, is_skipped):
    grad, options = [[1, 2], [3, 4]], (False, 1.25, 2.0)
    result, _ = _cubic_gradient(
        soc, "Backward", grad, (2, 1), *options, is_deterministic=is_deterministic
    )
    assert np.allclose(result, [[3], [7]]) == is_skipped


@pytest.mark.parametrize(
    ("soc", "storage", "rules"),
    [("950", [1, 2, 2, 2, 2], WARNS), ("950", [16], []), ("A2", [1, 2, 2, 2, 2], [])],
)
def test_the_950_ignores_the_strides_of_an_out_shaped_as_its_storage(soc, storage, rules):
    acl = Acl(soc=soc)
    source, _ = acl.tensor(np.array([3, 5], "f4").reshape(1, 2, 1, 1, 1))
    address = acl.malloc(64)
    out = acl.describe(address, [1, 2, 2, 2, 2], "FLOAT", [16, 1, 8, 4, 2], storage=storage)
    size = _ints(acl, [2, 2, 2])
    assert acl.run("aclnnUpsampleTrilinear3d", source, size, False, 0.0, 0.0, 0.0, out) == 0
    assert acl.download(address, 16, "f4").tolist() == [3, 5] * 8
    assert acl.rules == rules


@pytest.mark.parametrize("name", ["Nearest2dV2", "NearestExact2d"])
@pytest.mark.parametrize(
    ("soc", "channels", "scale", "rules"),
    [("950", 32, 1.2, WARNS), ("950", 31, 1.2, []), ("950", 32, 1.0, []), ("A2", 32, 1.2, [])],
)
def test_the_950_scales_wide_pixels_although_the_size_stays(name, soc, channels, scale, rules):
    acl, shape = Acl(soc=soc), (1, 4, 4, channels)
    image = np.arange(16 * channels, dtype="f4").reshape(shape)
    addresses = acl.upload(image), acl.malloc(image.nbytes)
    source, out = (acl.describe(each, shape, "FLOAT", form=NHWC) for each in addresses)
    assert acl.run("aclnnUpsample" + name, source, _ints(acl, [4, 4]), scale, scale, out) == 0
    assert np.array_equal(acl.download(addresses[1], shape, "f4"), image)
    assert acl.rules == rules
