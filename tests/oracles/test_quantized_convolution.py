import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import Acl, int64s
from support.operands import FORMAT_CODES

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.conversion import numpy_type


def convolve(x, weight, bias, scale, _, stride, padding, dilation, *rest):
    (groups, border), axes = rest[2:4], len(stride)
    sides = np.reshape(padding, (axes, -1)) * np.ones(2, int)
    x = F.pad(x.double(), sides[::-1].ravel().tolist(), value=border)
    if not scale.is_floating_point():
        scale = scale.int().view(torch.float32)
    sums = getattr(F, f"conv{axes}d")(
        x, weight.double(), None, stride, 0, dilation, groups
    ).movedim(1, -1)
    result = sums * scale + bias if bias.is_floating_point() else (sums + bias) * scale
    return result.movedim(-1, 1)


def operand(*shape):
    return T(*shape, low=-128, high=128, format="NCHW" if len(shape) == 4 else "NCDHW")


SCALES = np.float32([1, 2, 3, 5]) / 1024
PACKED = T(values=SCALES.view("u4").astype("i8") + (1 << 46), dtype="INT64")
FLAT = operand(2, 4, 5, 6), operand(4, 2, 2, 3), T(4, dtype="INT32", low=-9999, high=9999), PACKED
SOLID = (
    operand(1, 3, 3, 4, 5),
    operand(4, 3, 2, 2, 3),
    T(4, dtype="FLOAT"),
    T(values=SCALES, dtype="FLOAT"),
)

test_against_pytorch = differential(
    oracle(
        "aclnnQuantConvolution",
        convolve,
        (*FLAT, None, [1, 2], [1, 0, 2, 1], [2, 1], False, None, 2, -7, None),
        (*SOLID, None, [1, 2, 1], [0, 1, 2], [1, 1, 2], False, None, 1, 0, None),
        dtypes="INT8",
        outputs=("FLOAT16",),
    ),
)


def run(acl, name, x, weight, bias, scale, out, mode=None):
    ones, zeros = (acl.aclCreateIntArray(int64s([each] * 3), 3) for each in (1, 0))
    vectors = (
        None
        if each is None
        else acl.tensor(np.float32(each) if isinstance(each, list) else each)[0]
        for each in (bias, scale)
    )
    assert (
        acl.run(name, x, weight, *vectors, None, ones, zeros, ones, False, None, 1, 0, mode, out)
        == 0
    )


def packed(scale):
    return np.float32([scale]).view("u4").astype("i8")


def solid(acl, array, dtype):
    address = acl.upload(array)
    return acl.describe(address, array.shape, dtype, None, 0, None, FORMAT_CODES["NCDHW"]), address


def test_a_weight_in_blocks(acl):
    random = np.random.default_rng(0)
    x, weight = (
        random.integers(-3, 4, each, np.int8) for each in ((1, 40, 2, 3, 3), (18, 40, 2, 2, 2))
    )
    padded = np.pad(weight, [(0, 14), (0, 24), (0, 0), (0, 0), (0, 0)]).reshape(
        2, 16, 2, 32, 2, 2, 2
    )
    stored = acl.upload(np.einsum("nmcbdhw->dchwnmb", padded).copy())
    blocks = acl.describe(
        stored, weight.shape, DType.INT8, None, 0, [16, 2, 16, 32], FORMAT_CODES["FRACTAL_Z_3D"]
    )
    expected = F.conv3d(torch.tensor(x).float(), torch.tensor(weight).float()) / 2 + 1
    out, address = solid(acl, np.zeros(expected.shape, "f2"), DType.FLOAT16)
    run(
        acl,
        "aclnnQuantConvolutionWeightNz",
        solid(acl, x, DType.INT8)[0],
        blocks,
        [1] * 18,
        [0.5] * 18,
        out,
    )
    np.testing.assert_array_equal(acl.download(address, expected.shape, "f2"), expected)


def test_float8_adds_the_bias_before_the_scale_and_saturates():
    acl, dtype = Acl(soc="950"), DType.FLOAT8_E4M3FN
    (x, _), (weight, _), (out, address) = (
        solid(acl, np.array(each, numpy_type(dtype)).reshape(1, 1, 1, 1, -1), dtype)
        for each in ([1.5, -2, 320], [2], [0, 0, 0])
    )
    run(acl, "aclnnQuantConvolution", x, weight, [1], packed(4), out, b"rint")
    assert acl.download(address, 3, numpy_type(dtype)).tolist() == [16, -12, 448]
    assert acl.rules == []


def test_a_packed_scale_keeps_its_top_19_bits():
    acl, dtype = Acl(soc="950"), DType.FLOAT8_E4M3FN
    x, _ = solid(acl, np.ones([1] * 5, numpy_type(dtype)), dtype)
    out, address = solid(acl, np.zeros([1] * 5, "f4"), DType.FLOAT)
    run(acl, "aclnnQuantConvolution", x, x, [0], packed(1 + 2**-10 + 2**-11), out)
    assert acl.download(address, 1, "f4").tolist() == [1 + 2**-10]


@pytest.mark.parametrize(
    ("bias", "scale", "has_kernel"),
    [
        ([1], [2], True),
        (np.int32([1]), packed(2), True),
        (np.int32([1]), [2], False),
        ([1], packed(2), False),
        (None, packed(2), True),
        (None, [2], False),
    ],
)
def test_the_dtype_of_the_scale_decides_that_of_the_bias(acl, bias, scale, has_kernel):
    x, out = (
        solid(acl, np.ones([1] * 5, numpy_type(each)), each)[0]
        for each in (DType.INT8, DType.FLOAT16)
    )
    run(acl, "aclnnQuantConvolution", x, x, bias, scale, out)
    assert acl.rules == ([] if has_kernel else ["operator.unspecified"])
