import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operators import references
from operators.calls import FAULT, Unwritten, dense, run
from operators.strategies import generators, machines, scattered

V1, V2 = "aclnnInplaceQuantScatter", "aclnnInplaceQuantScatterV2"
MODES = {"INT8": "rint", "FLOAT8_E4M3FN": "rint", "FLOAT8_E5M2": "rint", "HIFLOAT8": "round"}
INPUTS = [("FLOAT16", "FLOAT", "INT32"), ("BF16", "BF16", "BF16")]


@given(
    rng=generators,
    machine=machines,
    dtype=st.sampled_from(list(MODES)),
    inputs=st.sampled_from(INPUTS),
    leading=st.lists(st.integers(1, 4), min_size=2, max_size=4),
    channels=st.integers(1, 70) | st.just(2100),
    has_batches=st.booleans(),
    has_zero_points=st.booleans(),
)
def test_matches_numpy(
    rng, machine, dtype, inputs, leading, channels, has_batches, has_zero_points
):
    shape, axis = [*leading, channels], int(rng.integers(1, len(leading)))
    room = [size + int(rng.integers(3)) * (d in (0, axis)) for d, size in enumerate(shape)]
    starts = rng.integers(room[axis] - shape[axis] + 1, size=shape[0])
    pairs = np.stack([rng.permutation(room[0])[: shape[0]], starts], axis=1)
    indices = scattered(rng, rng.choice(["INT32", "INT64"]), pairs if has_batches else starts)
    target = scattered(rng, dtype, rng.integers(100, size=room))
    updates = scattered(rng, inputs[0], rng.normal(0, 60, shape))
    scales = scattered(rng, inputs[1], rng.normal(0, 2, channels))
    zeros = scattered(rng, inputs[2], rng.normal(0, 9, (1, channels))) if has_zero_points else None
    codes = references.quantize(updates.array, scales.array, zeros and zeros.array, dtype)
    expected = target.copy()
    references.quant_scatter(expected.array, indices.array, codes, axis)

    outcome = run(V2, target, indices, updates, scales, zeros, axis, -1, 1, MODES[dtype], **machine)

    assert outcome.is_clean
    assert target.buffer.tobytes() == expected.buffer.tobytes()


@pytest.mark.parametrize("dtype", MODES)
@pytest.mark.parametrize("inputs", INPUTS, ids=lambda inputs: inputs[0])
def test_every_bit_pattern_converts(dtype, inputs):
    factors = [1, 0.5, -3, 0, 2**-9, 2**12, np.inf, np.nan] * 2
    patterns = np.arange(2**16, dtype=np.uint16).repeat(16).reshape(1, -1, 16)
    updates = dense(inputs[0], patterns.view(references.NUMPY_TYPES[inputs[0]]))
    target, scales = dense(dtype, np.zeros(patterns.shape)), dense(inputs[1], factors)

    run(V2, target, dense("INT32", [0]), updates, scales, None, 1, 2, 1, MODES[dtype], threads=3)

    assert (target.array == references.quantize(updates.array, scales.array, None, dtype)).all()


def arguments(indices, channels=32, dtype="INT8"):
    """Two windows of 2 rows, in 2 batches of 5."""
    target = dense(dtype, np.zeros((2, 5, channels)))
    updates, scales = dense("FLOAT16", np.ones((2, 2, channels))), dense("FLOAT", [1] * channels)
    return target, dense("INT64", indices), updates, scales, None, -2, -1, 1


@pytest.mark.parametrize(
    ("indices", "rule", "words"),
    [
        ([0, 4], "index.out-of-range", "indices[1] is 4"),
        ([-1, 0], "index.out-of-range", "indices[0] is -1"),
        ([0, 2**32], "index.out-of-range", "[0, 3]"),
        ([[0, 0], [2, 0]], "index.out-of-range", "indices[1][0] is 2"),
        ([[1, 2], [1, 1]], "index.duplicate", "indices[0] is [1,2] and indices[1] is [1,1]"),
    ],
)
def test_a_bad_window_faults_before_any_write(indices, rule, words):
    target, *others = arguments(indices)

    outcome = run(V1, target, *others)

    assert (outcome.status, outcome.rules) == (FAULT, [rule])
    assert words in outcome.messages[0]
    assert not target.buffer.any()


def test_windows_may_touch():
    assert run(V1, *arguments([[1, 3], [1, 1]])).is_clean


@pytest.mark.parametrize(
    ("soc", "indices", "channels", "rules"),
    [
        (None, [0, 0], 8, ["product.unportable"]),
        (None, [0, 0], 32, []),
        ("950", [0, 0], 8, []),
        ("A2", [[0, 0], [1, 0]], 32, ["operator.unspecified"]),
        ("A2", [0, 0], 32, []),
    ],
)
def test_forms_that_not_every_product_promises_warn(soc, indices, channels, rules):
    outcome = run(V1, *arguments(indices, channels), soc=soc)

    assert (outcome.status, outcome.rules) == (0, rules)


def test_hybrid_rounding_warns():
    outcome = run(V2, *arguments([0, 0], dtype="HIFLOAT8"), "hybrid")

    assert (outcome.status, outcome.rules) == (0, ["operator.unspecified"])


def test_dense_arguments_ask_for_the_kernels_workspace():
    assert run(V1, *arguments([0, 0])).workspace == 16_777_728


def test_a_window_beyond_4_gib_lands_in_its_place():
    rows = 2**27 + 3
    target = Unwritten("INT8", 1, rows, 32, samples=[(rows - 1) * 32], length=32)
    updates, scales = dense("FLOAT16", [[range(32)]]), dense("FLOAT", [0.5] * 32)

    assert run(V1, target, dense("INT32", [rows - 1]), updates, scales, None, 1, 2, 1).is_clean

    assert target.sampled[(rows - 1) * 32].tolist() == list(range(0, 64, 2))
