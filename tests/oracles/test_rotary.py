"""Rotary embeddings, built from the rotate_half of Hugging Face's models."""

import numpy as np
import pytest
import torch
from support.autograd import gradients
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle
from support.library import Acl, int64s
from support.low_bits import Tensor, call
from support.named_calls import fetched, run

MODES = {"half": 0, "interleave": 1, "quarter": 2}


def rotate_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def rotary(x, cos, sin, mode, matrix=None):
    if matrix is not None:
        return x * cos + x @ matrix * sin
    if mode == 1:
        return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin
    x = torch.cat([x[..., ::2], x[..., 1::2]], -1) if mode == 3 else x
    return x * cos + torch.cat([*map(rotate_half, x.chunk(1 + (mode == 2), -1))], -1) * sin


def in_part(x, cos, sin, mode, span):
    part = slice(*span or [None])
    result = x.clone()
    result[..., part] = rotary(x[..., part], cos, sin, mode)
    return result


def in_part_gradient(dy, *rest):
    return gradients(lambda x: in_part(x, *rest), dy, dy)[0]


def query_and_key(query, key, cos, sin, layout, mode="half"):
    return [in_part(x, cos, sin, MODES[mode], [0, cos.shape[-1]]) for x in (query, key)]


def rotary_gradients(dy, cos, sin, x, mode):
    found = gradients(lambda *each: rotary(*each, mode), dy, dy if x is None else x, cos, sin)
    return found if x is not None else (found[0], torch.ones(0), torch.ones(0))


def from_table(positions, query, key, table, sections, head, is_neox, is_interleaved=0):
    """As vLLM's MRotaryEmbedding."""
    angles = table[positions].chunk(2, -1)
    if is_interleaved:
        for each in angles:
            for source in (1, 2):
                places = slice(source, sections[source] * 3, 3)
                each[0, :, places] = each[source, :, places]
        angles = [each[0] for each in angles]
    elif positions.ndim == 2:
        angles = [
            torch.cat([part[at] for at, part in enumerate(each.split(sections, -1))], -1)
            for each in angles
        ]
    cos, sin = ((x.repeat(1, 2) if is_neox else x.repeat_interleave(2, 1))[:, None] for x in angles)
    span = [0, table.shape[1]]
    return [
        in_part(x.unflatten(1, (-1, head)), cos, sin, int(not is_neox), span).flatten(1)
        for x in (query, key)
    ]


def table_case(rows, width, sections, head, *rest):
    positions = T(*rows, 3, low=0, high=7)
    return positions, T(3, 2 * head), T(3, head), T(7, width), sections, head, *rest


def twice(*shape):
    return T(*shape), T(*shape)


X, ANGLES = T(2, 3, 2, 8), twice(1, 3, 1, 8)
PARTS = [
    (X, *twice(2, 3, 1, 4), 1, [2, 6]),
    (X, T(1, 1, 1, 8, dtype="FLOAT"), T(1, 1, 1, 8, dtype="FLOAT"), 1, [0, 8]),
]

COPYING = "aclnnRotaryPositionEmbedding", "aclnnRotaryPositionEmbeddingV2", "aclnnInterleaveRope"
dense_operands = keeping_dense(
    dict.fromkeys(COPYING, ("out",)) | {"aclnnInplacePartialRotaryMulGrad": ("x", "cos", "sin")}
)
test = differential(
    oracle(
        "aclnnRotaryPositionEmbedding",
        rotary,
        *((X, *ANGLES, mode) for mode in range(4)),
        *((T(3, 2, 8), T(3, 1, 8), T(3, 1, 8), mode) for mode in range(4)),
        (T(0, 3, 2, 8), T(1, 3, 1, 8), T(1, 3, 1, 8), 0),
    ),
    oracle(
        "aclnnRotaryPositionEmbeddingV2",
        rotary,
        (X, *ANGLES, 1, T(8, 8)),
        (X, *ANGLES, 1, None),
        soc="A2",
    ),
    oracle("aclnnInterleaveRope", lambda *each: rotary(*each, 3), (X, *ANGLES)),
    oracle(
        "aclnnInterleaveRope",
        lambda *each: rotary(*each, 3),
        (T(2, 3, 1, 64), *twice(2, 1, 1, 64)),
        soc="A2",
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnRotaryPositionEmbeddingGrad",
        rotary_gradients,
        *((X, *ANGLES, X, mode) for mode in range(4)),
        (T(3, 2, 8), *twice(3, 2, 8), None, 0),
        (T(0, 3, 2, 8), *ANGLES, T(0, 3, 2, 8), 0),
    ),
    oracle(
        "aclnnApplyRotaryPosEmbV2",
        query_and_key,
        (X, T(2, 3, 1, 8), *ANGLES, 1, "half"),
        (X, T(2, 3, 4, 8), *twice(2, 1, 1, 4), 2, "interleave"),
        (X, T(2, 1, 2, 8), *twice(2, 1, 2, 8), 3, "quarter"),
    ),
    oracle(
        "aclnnApplyRotaryPosEmb",
        query_and_key,
        (T(3, 2, 128), T(3, 1, 128), *twice(3, 1, 64), 4),
        soc="A2",
    ),
    oracle("aclnnInplacePartialRotaryMul", in_part, *PARTS),
    oracle(
        "aclnnInplacePartialRotaryMulGrad",
        in_part_gradient,
        *PARTS,
        (T(2, 3, 2, 7), *[T(1, 3, 1, 4, dtype="BF16")] * 2, 1, [2, 6]),
    ),
    oracle(
        "aclnnRotaryPositionEmbedding",
        lambda x, cos, sin, _: rotary(x, cos, sin, 0),
        (X, *ANGLES, 2),
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnRopeWithSinCosCache",
        from_table,
        table_case([], 32, None, 64, True),
        table_case([], 32, [0, 0, 0], 32, False),
        table_case([3], 64, [8, 12, 12], 64, True),
        table_case([4], 128, [16] * 4, 128, False),
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnRopeWithSinCosCacheV2",
        from_table,
        table_case([3], 64, [11, 11, 10], 64, True, 1),
        table_case([3], 128, [24, 20, 20], 128, False, 1),
        warns=("operator.unspecified",),
        soc="A2",
    ),
)


def test_rotating_a_slice_does_not_read_the_rest():
    acl, ones = Acl(soc="A2"), np.ones((1, 1, 1, 2), np.float32)
    address, angle = acl.malloc(16), acl.tensor(ones)[0]
    acl.ok("aclrtMemcpy", address + 8, 8, ones.ctypes.data, 8, 1)
    x = acl.describe(address, (1, 1, 1, 4), 0)
    for span, findings in (([2, 4], 0), ([0, 2], 1)):
        part = acl.aclCreateIntArray(int64s(span), 2)
        assert acl.run("aclnnInplacePartialRotaryMul", x, angle, angle, 1, part) == 0
        assert len(acl.findings) == findings


@pytest.mark.parametrize(
    ("name", "span", "expected", "rules"),
    [
        ("aclnnInplacePartialRotaryMul", None, [-2, 1, -4, 3], ["operator.unspecified"]),
        ("aclnnInplacePartialRotaryMul", (), [-2, 1, -4, 3], []),
        ("aclnnInplacePartialRotaryMulGrad", None, [1, 2, 3, 4], []),
    ],
)
def test_rotating_without_a_slice(name, span, expected, rules):
    x, cos, sin = (Tensor("FLOAT", [[[each]]]) for each in ([1, 2, 3, 4], [0] * 4, [1] * 4))
    call(name, x, cos, sin, 1, span, rules=rules)
    assert x.values.ravel().tolist() == expected


def test_a_strided_view_in_place_gets_a_warning():
    acl, x = Acl(soc="A2"), np.arange(2 * 64, dtype=np.float32).reshape(1, 2, 1, 64)
    address = acl.upload(x)
    view = acl.describe(address, (1, 2, 1, 32), "FLOAT", (128, 64, 64, 1), storage=[x.size])
    cos, sin = (acl.tensor(np.full((1, 2, 1, 32), each, np.float32))[0] for each in (2, 0))
    assert acl.run("aclnnRotaryPositionEmbedding", view, cos, sin, 0, view) == 0
    np.testing.assert_array_equal(
        acl.download(address, x.shape, x.dtype)[..., :32], 2 * x[..., :32]
    )
    assert acl.rules == ["operator.unspecified"]


@pytest.mark.parametrize("soc", ["A2", "310P"])
def test_older_products_rotate_halves_whatever_the_mode(soc):
    acl, values = Acl(soc=soc), np.arange(64.0)
    given = {each: Tensor("FLOAT", [[values]]) for each in ("queryRef", "keyRef")}
    given |= {"cos": Tensor("FLOAT", [[[0] * 64]]), "sin": Tensor("FLOAT", [[[1] * 64]])}
    run(acl, "aclnnApplyRotaryPosEmbV2", **given, layout=4, rotaryMode="interleave")
    assert fetched(acl, given["keyRef"]).ravel().tolist() == [*-values[32:], *values[:32]]
    assert acl.rules == ["operator.unspecified"]


def test_the_a2_zeroes_the_gradients_of_angles_for_an_empty_batch():
    acl = Acl(soc="A2")
    given = {each: Tensor("FLOAT", np.ones((0, 2, 1, 2))) for each in ("dy", "xOptional", "dxOut")}
    given |= {each: Tensor("FLOAT", np.ones((1, 2, 1, 2))) for each in ("cos", "sin", "dcosOut")}
    given["dsinOut"] = Tensor("FLOAT", np.ones(5))
    run(acl, "aclnnRotaryPositionEmbeddingGrad", **given)
    assert fetched(acl, given["dcosOut"]).ravel().tolist() == [0] * 4
    assert fetched(acl, given["dsinOut"]).tolist() == [0, 0, 0, 0, 1]
