"""Private formats, against the padding, reshaping and permuting that define them."""

import ctypes

import numpy as np
import pytest
import torch
from support.error_cases import FORMATS as DECLARED
from support.library import Acl, int64s
from torch.nn.functional import conv2d, pad

from aclnn_emu._base.dtypes import DType

FORMATS = DECLARED | {"DHWCN": 31}
NZ, INVALID, DECLINED = "FRACTAL_NZ", 161002, 361001


def numbered(shape, dtype):
    return (torch.arange(np.prod(shape)) % 113 + 1).reshape(shape).to(dtype)


def split(x, axis, width):
    """One axis becomes two, after padding."""
    x = x.movedim(axis, -1)
    x = pad(x, (0, -x.shape[-1] % width)).movedim(-1, axis)
    return x.unflatten(axis, (-1, width))


def tiles(x, width):
    return split(split(x, x.ndim - 1, width), x.ndim - 2, 16).movedim(-2, -4)


def stored_as(private, plain, x, width):
    if private.startswith(NZ):
        return tiles(x, width)
    axes = "NCDHW" if "D" in plain else "NCHW"
    x = split(torch.einsum(f"{plain}->{axes}", x), 1, width)
    x = torch.einsum("nbcdhw->ndbhwc" if "D" in plain else "nbchw->nbhwc", x)
    return split(x.flatten(1, -2).transpose(0, 1), 1, 16) if "FRACTAL" in private else x


def ask(acl, tensor, form, additional=None):
    """The status, or the storage shape and the format."""
    sizes, count, actual = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64(), ctypes.c_int()
    results = map(ctypes.byref, (sizes, count, actual))
    code = DType[additional] if additional else -1
    status = acl.aclnnNpuFormatCastCalculateSizeAndFormat(tensor, FORMATS[form], code, *results)
    return status or (tuple(sizes[: count.value]), actual.value)


@pytest.mark.parametrize(
    ("soc", "plain", "shape", "dtype", "additional", "private", "width"),
    [
        *((soc, "ND", (17, 20), "FLOAT16", None, NZ, 16) for soc in ("A2", "950")),
        *((soc, "NCL", (2, 33, 40), "INT8", None, NZ, 32) for soc in ("A2", "950")),
        *((soc, "ND", (5, 20), "FLOAT", None, NZ, 8) for soc in ("A2", "950")),
        ("A2", "ND", (5, 20), "FLOAT", "FLOAT16", NZ, 16),
        ("A2", "NCHW", (2, 3, 1, 20), "INT32", None, NZ, 8),
        ("950", "ND", (18, 20), "INT32", "BF16", NZ + "_C0_16", 16),
        ("950", "ND", (2, 3, 40), "FLOAT", "FLOAT8_E4M3FN", NZ + "_C0_32", 32),
        ("A2", "NCHW", (2, 19, 3, 4), "FLOAT16", None, "NC1HWC0", 16),
        ("A2", "NHWC", (2, 3, 4, 19), "FLOAT", "FLOAT16", "NC1HWC0", 16),
        ("A2", "NCDHW", (2, 35, 3, 4, 5), "INT8", None, "NDC1HWC0", 32),
        ("A2", "NDHWC", (2, 3, 4, 5, 9), "FLOAT", None, "NDC1HWC0", 8),
        ("A2", "NCHW", (18, 19, 2, 3), "FLOAT16", None, "FRACTAL_Z", 16),
        ("A2", "HWCN", (2, 3, 9, 18), "INT32", None, "FRACTAL_Z", 8),
        ("A2", "NCDHW", (18, 19, 2, 3, 4), "FLOAT16", None, "FRACTAL_Z_3D", 16),
        ("A2", "DHWCN", (2, 3, 4, 35, 5), "INT8", None, "FRACTAL_Z_3D", 32),
    ],
)
def test_there_and_back(soc, plain, shape, dtype, additional, private, width):
    acl, x = Acl(soc=soc), numbered(shape, getattr(torch, dtype.lower()))
    expected, x = stored_as(private, plain, x, width).numpy(), x.numpy()
    source = acl.describe(acl.upload(x), shape, dtype, form=FORMATS[plain])
    asked = NZ if private.startswith(NZ) else private
    assert ask(acl, source, asked, additional) == (expected.shape, FORMATS[private])
    address, back = acl.upload(np.full_like(expected, -1)), acl.malloc(x.nbytes)
    stored = acl.describe(address, shape, dtype, storage=expected.shape, form=FORMATS[private])
    assert acl.run("aclnnNpuFormatCast", source, stored) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, x.dtype), expected)
    plain = "ND" if asked == NZ else plain
    sizes, form = ask(acl, stored, plain)
    assert (sorted(sizes), form) == (sorted(shape), FORMATS[plain])
    assert acl.run("aclnnNpuFormatCast", stored, acl.describe(back, shape, dtype, form=form)) == 0
    np.testing.assert_array_equal(acl.download(back, shape, x.dtype), x)
    assert acl.rules == []


@pytest.mark.parametrize(("additional", "width"), [(None, 64), ("FLOAT8_E4M3FN", 32)])
def test_two_elements_to_a_byte(additional, width):
    acl, shape, dtype = Acl(soc="950"), (18, 70), "FLOAT4_E2M1"
    codes = numbered(shape, torch.uint8) % 16
    padded = tiles(codes, width)
    x, expected = ((each[..., ::2] + 16 * each[..., 1::2]).numpy() for each in (codes, padded))
    source = acl.describe(acl.upload(x), shape, dtype)
    storage, form = ask(acl, source, NZ, additional)
    assert storage == padded.shape
    address, back = acl.malloc(expected.size), acl.malloc(x.size)
    stored = acl.describe(address, shape, dtype, storage=storage, form=form)
    assert acl.run("aclnnNpuFormatCast", source, stored) == 0
    assert acl.run("aclnnNpuFormatCast", stored, acl.describe(back, shape, dtype)) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, "u1"), expected)
    np.testing.assert_array_equal(acl.download(back, x.shape, "u1"), x)


@pytest.mark.parametrize(
    ("soc", "shape", "dtype", "old", "new", "additional", "status"),
    [
        ("310P", (4, 4), "FLOAT16", "ND", NZ, None, INVALID),
        ("A2", (4, 4), "INT64", "ND", NZ, None, INVALID),
        ("A2", (4, 4), "INT8", "ND", NZ, "STRING", INVALID),
        ("A2", (4,), "INT8", "ND", NZ, None, INVALID),
        ("A2", (4, -4), "INT8", "ND", NZ, None, INVALID),
        ("A2", (4, 4), "INT8", NZ + "_C0_16", "ND", None, INVALID),
        ("A2", (0, 4), "INT8", "ND", NZ, None, DECLINED),
        ("A2", (4, 4), "INT8", "ND", "NC1HWC0", None, DECLINED),
        ("A2", (4, 4), "INT8", "NC1HWC0", "NCHW", None, DECLINED),
        ("A2", (2, 2, 4, 4), "FLOAT", "NCHW", NZ, "FLOAT16", DECLINED),
        ("950", (0, 4), "INT8", "ND", NZ, None, INVALID),
        ("950", (1, 4), "FLOAT16", "ND", NZ, None, INVALID),
        ("950", (4, 4), "INT32", "ND", NZ, None, INVALID),
        ("950", (2, 2, 4, 4), "INT32", "ND", NZ, "FLOAT16", INVALID),
        ("950", (4, 4), "INT8", NZ, "ND", None, INVALID),
    ],
)
def test_what_has_no_storage_shape(soc, shape, dtype, old, new, additional, status):
    acl = Acl(soc=soc)
    assert ask(acl, acl.describe(0, shape, dtype, form=FORMATS[old]), new, additional) == status


def test_an_output_without_room_for_the_padding_is_reported(acl):
    source, address = acl.tensor(np.ones((17, 20), "f2"))[0], acl.malloc(17 * 20 * 2)
    target = acl.describe(address, (17, 20), "FLOAT16", storage=(2, 2, 16, 16), form=FORMATS[NZ])
    assert acl.run("aclnnNpuFormatCast", source, target) != 0
    assert acl.rules[0] == "memory.out-of-bounds"


def test_an_output_described_by_its_tiles_gets_the_shape_of_the_input(acl):
    source = acl.tensor(np.ones((17, 20), "f2"))[0]
    target = acl.describe(acl.malloc(2048), (2, 2, 16, 16), "FLOAT16", form=FORMATS[NZ])
    assert acl.run("aclnnNpuFormatCast", source, target) == 0
    assert ask(acl, target, "ND") == ((17, 20), FORMATS["ND"])


def test_the_950_takes_tiles_to_a_transposed_output():
    acl, x = Acl(soc="950"), numbered((17, 20), torch.float16)
    stored, address = tiles(x, 16).contiguous().numpy(), acl.malloc(17 * 20 * 2)
    where = acl.upload(stored)
    source = acl.describe(where, x.shape, "FLOAT16", storage=stored.shape, form=FORMATS[NZ])
    target = acl.describe(address, x.shape, "FLOAT16", strides=(1, 17))
    assert acl.run("aclnnNpuFormatCast", source, target) == 0
    np.testing.assert_array_equal(acl.download(address, (20, 17), "f2"), x.T.numpy())


@pytest.mark.parametrize(("columns", "rules"), [(33, ["operator.unspecified"]), (34, [])])
def test_a_row_that_ends_within_a_byte_is_reported(columns, rules):
    acl, shape, dtype = Acl(soc="950"), (2, columns), "FLOAT4_E2M1"
    source = acl.describe(acl.upload(np.ones(columns, "u1")), shape, dtype)
    target = acl.describe(acl.malloc(512), shape, dtype, storage=(1, 1, 16, 64), form=FORMATS[NZ])
    assert acl.run("aclnnNpuFormatCast", source, target) == 0
    assert acl.rules == rules


def test_an_unwritten_element_moves_without_a_finding_until_it_is_used(acl):
    source, out = (acl.describe(acl.malloc(512), (16, 16), "FLOAT16") for _ in range(2))
    target = acl.describe(acl.malloc(512), (1, 1, 16, 16), "FLOAT16", form=FORMATS[NZ])
    assert acl.run("aclnnNpuFormatCast", source, target) == 0
    assert acl.rules == []
    assert acl.run("aclnnMm", acl.tensor(np.ones((16, 16), "f2"))[0], target, out, 0) == 0
    assert acl.rules == ["memory.uninitialized"]


def ints(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def whole_numbers(*shape):
    """Their products and sums are exact in FLOAT16."""
    return torch.randint(-2, 3, shape, generator=torch.Generator().manual_seed(sum(shape))).half()


@pytest.mark.parametrize(
    ("shape", "groups", "shared"),
    [((18, 19, 2, 3), 1, 1), ((6, 5, 2, 2), 3, 3), ((40, 8, 1, 2), 5, 2), ((20, 1, 3, 3), 20, 16)],
)
def test_a_convolution_with_a_weight_laid_out_ahead(shape, groups, shared):
    """`shared` groups make one block-diagonal weight, which is then stored as if ungrouped."""
    acl, weight, x = (
        Acl(soc="310P"),
        whole_numbers(*shape),
        whole_numbers(2, shape[1] * groups, 4, 5),
    )
    parts = weight.chunk(groups) + (torch.zeros_like(weight.chunk(groups)[0]),) * (-groups % shared)
    diagonal = torch.eye(shared).half()
    sets = [torch.stack(parts[at : at + shared]) for at in range(0, groups, shared)]
    sets = [torch.einsum("gnchw,gk->gnkchw", each, diagonal) for each in sets]
    sets = [each.flatten(0, 1).flatten(1, 2) for each in sets]
    expected = torch.cat([stored_as("FRACTAL_Z", "NCHW", each, 16) for each in sets]).numpy()
    arguments = ints(acl, *shape), False, groups, DType.FLOAT16
    size = acl.ask("aclnnCalculateConvolutionWeightSize", *arguments, kind=ctypes.c_uint64)
    assert size == expected.size

    def image(address, sizes, dtype="FLOAT16"):
        return acl.describe(address, sizes, dtype, form=FORMATS["NCHW"])

    source, address = (
        image(acl.upload(weight.float().numpy()), shape, "FLOAT"),
        acl.malloc(2 * size),
    )
    laid_out = image(address, shape)
    assert acl.run("aclnnTransConvolutionWeight", source, False, groups, laid_out) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, "f2"), expected)
    result = conv2d(x.float(), weight.float(), groups=groups).numpy()
    out, ones, zeros = acl.malloc(2 * result.size), ints(acl, 1, 1), ints(acl, 0, 0)
    operands = image(acl.upload(x.numpy()), x.shape), laid_out, None
    steps = ones, zeros, ones, False, zeros, groups
    assert acl.run("aclnnConvolution", *operands, *steps, image(out, result.shape), 0) == 0
    np.testing.assert_array_equal(acl.download(out, result.shape, "f2"), result)
    assert acl.rules == []


@pytest.mark.parametrize(
    ("shape", "dtype", "status"),
    [((0, 2, 3, 3), 1, 0), ((2, 2, 3, 3), 0, INVALID), ((1 << 40, 1 << 40, 1, 1), 1, INVALID)],
)
def test_the_size_of_an_odd_convolution_weight(shape, dtype, status):
    acl, size = Acl(soc="310P"), ctypes.c_uint64(7)
    arguments = ints(acl, *shape), False, 1, dtype, ctypes.byref(size)
    assert acl.aclnnCalculateConvolutionWeightSize(*arguments) == status
    assert size.value == (7 if status else 0)
