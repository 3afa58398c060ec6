import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operators import references
from operators.calls import Unwritten, dense, run
from operators.strategies import generators, machines, scattered

UNIFORM, UNIFORM_TENSOR = "aclnnInplaceUniform", "aclnnInplaceUniformTensor"
DTYPES = ["FLOAT", "FLOAT16", "BF16", "DOUBLE", "INT8", "UINT8", "INT16", "INT32", "INT64"]
SETUPS = {
    "pytorch": {"soc": "950", "pytorch_random": 1},
    "compat": {"soc": "950", "pytorch_random": 0},
    "dsa": {"soc": "A2"},
}
words = st.integers(0, 2**64 - 1) | st.integers(2**64 - 40, 2**64 - 1)


@given(
    rng=generators,
    machine=machines,
    dtype=st.sampled_from(DTYPES),
    recipe=st.sampled_from(list(SETUPS)),
    shape=st.lists(st.integers(1, 9), max_size=4),
    seed=words,
    offset=words,
    tensor_offset=st.none() | words,
)
def test_matches_numpy(rng, machine, dtype, recipe, shape, seed, offset, tensor_offset):
    setup = SETUPS[recipe] | machine
    if dtype == "DOUBLE" and recipe != "dsa":
        recipe = "chain"
    if recipe == "pytorch":
        offset = (offset - (offset + (tensor_offset or 0)) % 4) % 2**64
    low = rng.uniform(0 if dtype == "UINT8" else -60, 60)
    high = low + rng.uniform(0, 60)
    out = scattered(rng, dtype, np.zeros(shape))
    expected = out.copy()
    drawn = references.random_words(range(out.array.size), recipe, seed, offset, tensor_offset or 0)
    expected.array[...] = references.uniform(drawn, dtype, recipe, low, high).reshape(shape)

    if tensor_offset is None:
        outcome = run(UNIFORM, out, low, high, seed, offset, **setup)
    else:
        tensors = dense("UINT64", [seed]), dense("UINT64", [tensor_offset])
        outcome = run(UNIFORM_TENSOR, out, low, high, *tensors, offset, **setup)

    assert outcome.is_clean
    assert out.buffer.tobytes() == expected.buffer.tobytes()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("soc", "recipe", "dtype"), [("950", "pytorch", "BF16"), ("910", "chain", "FLOAT16")]
)
def test_a_long_output_uses_every_word_of_the_stream(soc, recipe, dtype, threads):
    out = dense(dtype, np.zeros(5 * references.GRID + 77))

    run(UNIFORM, out, -0.7, 2.3, 9, 12, soc=soc, threads=threads)

    drawn = references.random_words(np.arange(out.array.size), recipe, 9, 12)
    assert out.array.tobytes() == references.uniform(drawn, dtype, recipe, -0.7, 2.3).tobytes()


def test_an_output_beyond_2_gib_is_made_in_halves():
    count, grid = 2**29 + 1001, references.GRID
    half = count // 2
    out = Unwritten("FLOAT", count, samples=[0, half - 500, half, count - 500], length=500)

    assert run(UNIFORM, out, 0.0, 1.0, 5, 8).is_clean

    first_offset = 8 + 4 * -(-count // (4 * grid))
    second_offset = first_offset + 4 * -(-half // (4 * grid))
    for start, values in out.sampled.items():
        first, offset = (0, first_offset) if start < half else (half, second_offset)
        drawn = references.random_words(np.arange(500) + start - first, "pytorch", 5, offset)
        assert values.tobytes() == references.uniform(drawn, "FLOAT", "pytorch", 0, 1).tobytes()


def test_an_offset_tensor_that_is_no_multiple_of_4_is_rounded_up_with_a_warning():
    out, tensors = dense("FLOAT", np.zeros(6)), (dense("INT64", [3]), dense("INT64", [5]))

    outcome = run(UNIFORM_TENSOR, out, 0.0, 1.0, *tensors, 4)

    drawn = references.random_words(range(6), "pytorch", 3, 12)
    assert outcome.rules == ["operator.unspecified"]
    assert out.array.tolist() == references.uniform(drawn, "FLOAT", "pytorch", 0, 1).tolist()


def test_an_integer_that_rounds_up_to_the_bound_saturates():
    out = dense("INT32", np.zeros(50))

    run(UNIFORM, out, 2.0**31 - 1, 2.0**31, 1, 0)

    assert set(out.array) == {2**31 - 1}


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("FLOAT16", -40000, 40000),
        ("FLOAT16", -32784.5, 32719.4),  # the span fits, until the bounds are rounded
        ("DOUBLE", 0, 1e39),
        ("UINT8", -1, 5),
        ("INT8", 0, 129),
        ("INT32", 0, "nan"),
    ],
)
def test_bounds_that_do_not_fit_are_refused(dtype, low, high):
    assert run(UNIFORM, dense(dtype, [0]), float(low), float(high), 0, 0).status == 161002
