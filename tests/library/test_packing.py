"""Sub-byte dtypes and FRACTAL_NZ tiles, as inputs and as outputs."""

import ml_dtypes
import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.operators import OPERATORS
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Input, Output

FRACTAL_NZ, FLOAT = 29, 0
E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def as_floats(acl, tensor, shape):
    out, address = acl.tensor(np.zeros(shape, np.float32))
    assert acl.run("aclnnCast", tensor, FLOAT, out) == 0
    return acl.download(address, shape, np.float32)


def test_a_view_may_start_within_a_byte_or_be_transposed():
    acl = Acl(soc="950")
    address = acl.upload(np.uint8([0x21, 0x43, 0x65]))
    inner = acl.describe(address, (3,), "FLOAT4_E2M1", offset=1, storage=(6,))
    assert np.array_equal(as_floats(acl, inner, 3), E2M1[2:5])
    swapped = acl.describe(address, (3, 2), "FLOAT4_E2M1", strides=(1, 3))
    assert np.array_equal(as_floats(acl, swapped, (3, 2)), E2M1[1:7].reshape(2, 3).T)
    assert acl.rules == []


@pytest.mark.parametrize(
    ("offset", "size", "expected"),
    [(0, 6, [0, 0, 0]), (1, 4, [0x01, 0, 0x60]), (2, 1, [0x21, 0x40, 0x65])],
)
def test_writing_spares_the_neighbours_in_a_byte(offset, size, expected):
    acl = Acl(soc="950")
    address = acl.upload(np.uint8([0x21, 0x43, 0x65]))
    view = acl.describe(address, (size,), "FLOAT4_E1M2", offset=offset, storage=(6,))
    assert acl.run("aclnnInplaceZero", view) == 0
    assert acl.download(address, 3, np.uint8).tolist() == expected
    assert acl.rules == []


def test_the_checkers_count_packed_bytes():
    acl = Acl(soc="950")
    address = acl.malloc(64)
    for size, rules in ((128, []), (130, ["memory.out-of-bounds"])):
        acl.run("aclnnInplaceZero", acl.describe(address, (size,), "FLOAT4_E2M1"))
        assert acl.rules == rules


def declared(monkeypatch, source, out, body):
    """No built-in operator has these parameters yet, so they take the place of aclnnAbs's."""
    acl, real = Acl(soc="950"), OPERATORS["aclnnAbs"]
    stand_in = kit.Operator(real.name, "", [source, out], body, {"widens": False})
    monkeypatch.setattr(real, "__dict__", vars(stand_in))
    return acl


def in_tiles(values, bits):
    """Element by element, by the definition of the format."""
    batch, rows, columns = values.shape
    width, padded_rows = 256 // bits, -(-rows // 16) * 16
    tiles = np.zeros((batch, -(-columns // width), padded_rows, width), np.uint8)
    for each, row, column in np.ndindex(values.shape):
        tiles[each, column // width, row, column % width] = int(values[each, row, column]) % 2**bits
    return np.packbits(np.unpackbits(tiles[..., None], -1, bits, "little"), bitorder="little")


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("INT8", -9, 9), ("INT4", -8, 8), ("UINT1", 0, 2)]
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_an_output_may_be_tiled(monkeypatch, dtype, low, high, is_transposed):
    out = Output("out", tiled=True, coded=True)
    acl = declared(monkeypatch, Input("self"), out, lambda self: self)
    values = np.random.default_rng(0).integers(low, high, (2, 19, 70), np.int8)
    expected = in_tiles(values.mT if is_transposed else values, DType[dtype].bits)
    address, strides = acl.malloc(expected.size), (19 * 70, 1, 19) if is_transposed else None
    tensor = acl.describe(address, values.shape, dtype, strides, form=FRACTAL_NZ)
    assert acl.run("aclnnAbs", acl.tensor(values)[0], tensor) == 0
    assert np.array_equal(acl.download(address, expected.size, np.uint8), expected)
    assert acl.rules == []


@pytest.mark.parametrize("form", [2, FRACTAL_NZ])
def test_a_weight_is_read_by_matrix_and_columns(monkeypatch, form):
    weight = kit.Weight("self", kit.dtypes("INT4"))
    acl = declared(monkeypatch, weight, Output("out"), lambda self: self[1].columns(64, 69))
    values = np.random.default_rng(0).integers(-8, 8, (2, 19, 70), np.int8)
    plain = (values[..., ::2] & 15 | values[..., 1::2] << 4).view(np.uint8)
    data = in_tiles(values, 4) if form == FRACTAL_NZ else plain
    out, address = acl.tensor(np.zeros((19, 5), np.float32))
    assert (
        acl.run("aclnnAbs", acl.describe(acl.upload(data), values.shape, "INT4", form=form), out)
        == 0
    )
    assert np.array_equal(acl.download(address, (19, 5), np.float32), values[1, :, 64:69])
    assert acl.rules == []
