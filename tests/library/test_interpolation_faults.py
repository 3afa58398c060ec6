"""Calls that a card's interpolating kernels get wrong, and neighbours that they get right."""

import numpy as np
import pytest
from support.library import Acl, int64s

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
    arguments = (_ones(acl, before), *sizes, False, *[scale] * len(size), _ones(acl, after))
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
    ],
)
def test_a_scale_of_one_is_reported_if_the_size_changes(soc, name):
    axes = 3 if "3d" in name else 2
    before = (1, 2, *[3] * axes)
    assert _rules(soc, name, before, [6] * axes, 1.0) == WARNS
    assert _rules(soc, name, before, [3] * axes, 1.0) == []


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
