import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operators import references
from operators.calls import FAULT, Unwritten, View, dense, run
from operators.strategies import generators, machines, scattered

PUT = "aclnnIndexPutImpl"
DTYPES = ["FLOAT", "FLOAT16", "BF16", "DOUBLE", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL"]
WHOLE = dense("FLOAT", [])
calls = st.fixed_dictionaries(
    {
        "rng": generators,
        "machine": machines,
        "dtype": st.sampled_from(DTYPES),
        "accumulate": st.booleans(),
        "deterministic": st.booleans(),
    }
)
shapes = st.lists(st.integers(1, 6), min_size=1, max_size=4)


def numbers(rng, dtype, shape):
    if dtype == "BOOL":
        return rng.random(shape) < 0.3
    return rng.integers(-(2**62), 2**62, shape) if "INT" in dtype else rng.normal(0, 9, shape)


def check(shape, indices, rng, machine, dtype, accumulate, deterministic, soc="A2"):
    """Compares one call with NumPy. None in `indices` is a placeholder."""
    subscripts = tuple(slice(None) if index is None else index.array for index in indices)
    target = scattered(rng, dtype, numbers(rng, dtype, shape))
    selected = np.shape(target.array[subscripts])
    value_shape = [size if size and rng.random() < 0.85 else 1 for size in selected]
    values = scattered(rng, dtype, numbers(rng, dtype, value_shape))
    first_wins = deterministic and soc == "950" and dtype not in ("DOUBLE", "INT16")
    orders = ("first" if first_wins else "last", "total" if deterministic else "running")
    expected = target.copy()
    clashes = references.index_put(expected.array, subscripts, values.array, orders[accumulate])

    entries = [index or WHOLE for index in indices]
    setup = machine | {"soc": soc, "deterministic": deterministic}
    outcome = run(PUT, target, entries, values, accumulate, False, **setup)

    assert outcome.status == 0
    assert outcome.rules == (["index.duplicate"] if clashes and not deterministic else [])
    assert target.buffer.tobytes() == expected.buffer.tobytes()


@given(call=calls, shape=shapes, positions=st.lists(st.integers(1, 5), max_size=3))
def test_integer_indices_match_numpy(call, shape, positions):
    rng = call["rng"]
    index_dtype, last = rng.choice(["INT32", "INT64"]), rng.integers(len(shape))
    indices = [None] * (last + 1)
    for d in range(last + 1):
        if d == last or rng.random() < 0.6:
            own = [size if rng.random() < 0.8 else 1 for size in positions[rng.integers(2) :]]
            indices[d] = scattered(rng, index_dtype, rng.integers(-shape[d], shape[d], own))
    # Only in deterministic mode does the 950 broadcast for every kind of view.
    soc = rng.choice(["950", "A2"]) if call["deterministic"] else "A2"
    check(shape, indices, soc=soc, **call)


@given(call=calls, shape=shapes)
def test_masks_match_numpy(call, shape):
    rng = call["rng"]
    first = rng.integers(len(shape))
    mask = rng.random(shape[first : rng.integers(first, len(shape) + 1)]) < 0.6
    check(shape, [None] * first + [scattered(rng, "BOOL", mask)], **call)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(
    ("dtype", "shape", "count"),
    [
        ("FLOAT16", [300_000], 200_000),  # sums take several passes
        ("BF16", [30_000, 33], 8_000),  # the hash table of sums overflows
        ("FLOAT", [3, 200_000], 4),  # threads share out a slice
        ("FLOAT", [700, 500], None),  # a mask too full to list
    ],
)
def test_large_calls_match_numpy(dtype, shape, count, accumulate, deterministic):
    rng = np.random.default_rng(1)
    if count:
        index = dense("INT64", rng.integers(shape[0], size=count))
    else:
        index = dense("BOOL", rng.random(shape) < 0.6)
    soc = "950" if deterministic else "A3"
    check(shape, [index], rng, {"threads": 3}, dtype, accumulate, deterministic, soc)


def test_a_mask_combines_with_another_index():
    target, values = dense("INT32", np.zeros((3, 2))), dense("INT32", [7, 8])

    run(PUT, target, [dense("BOOL", [1, 0, 1]), dense("INT64", [1, 0])], values, False, False)

    assert target.array.tolist() == [[0, 7], [0, 0], [8, 0]]


@pytest.mark.parametrize("stray", [4, -5, 2**32, -(2**63)])
def test_a_stray_index_faults_before_any_write(stray):
    target, index = dense("FLOAT", np.zeros((2, 4))), dense("INT64", [[0, 1], [stray, 2]])

    outcome = run(PUT, target, [WHOLE, index], dense("FLOAT", 1), False, True)

    assert (outcome.status, outcome.rules) == (FAULT, ["index.out-of-range"])
    assert f"indices[1] holds {stray} at [1,0]" in outcome.messages[0]
    assert "[-4, 3]" in outcome.messages[0]
    assert not target.buffer.any()


def test_values_that_miss_the_count_of_a_mask_fault():
    mask, values = dense("BOOL", [1, 0, 1]), dense("FLOAT", [1, 2, 3])

    assert run(PUT, dense("FLOAT", [0, 0, 0]), [mask], values, False, False).status == FAULT


@pytest.mark.parametrize(("last", "rules"), [(6, []), (9, ["index.duplicate"])])
def test_duplicates_warn_only_if_their_values_differ(last, rules):
    index, values = dense("INT32", [0, 2, -1]), dense("FLOAT", [5, 6, last])

    outcome = run(PUT, dense("FLOAT", [0, 0, 0]), [index], values, False, False)

    assert outcome.rules == rules
    assert all("selfRef[2] at position [1]" in message for message in outcome.messages)


@pytest.mark.parametrize(("value_shape", "status"), [((2,), 561103), ((2, 2), 0), ((), 0)])
def test_the_950_does_not_broadcast_into_a_view(value_shape, status):
    target = View("FLOAT", np.zeros(12, np.float32), (3, 2), (4, 1))
    values = dense("FLOAT", np.ones(value_shape))

    assert run(PUT, target, [dense("INT64", [0, 2])], values, False, False).status == status


def test_indices_that_broadcast_to_an_astronomic_count_are_refused():
    shapes = [(4096, 1, 1), (4096, 1), (4096,)]
    indices = [dense("INT32", np.zeros(shape)) for shape in shapes]

    outcome = run(PUT, dense("FLOAT", [[[0]]]), indices, dense("FLOAT", 1), True, False)

    assert (outcome.status, outcome.rules) == (561103, ["emulator.unsupported"])


def test_an_element_beyond_4_gib_lands_in_its_place():
    count = 2**32 + 9
    target = Unwritten("UINT8", count, samples=[count - 2], length=2)
    index = dense("INT64", [-1, count - 2])

    assert run(PUT, target, [index], dense("UINT8", [7, 8]), False, False).is_clean

    assert target.sampled[count - 2].tolist() == [8, 7]
