"""The graph forms of the three core operators, and of the other random ones."""

import ml_dtypes
import numpy as np
import pytest
from support.graphs import GraphError, run_node
from support.library import BY_NUMPY_NAME, Acl


def uniform(acl, shape=(4, 8), seed=7, offset=0, low=0.0, high=1.0, **attributes):
    numbers = (np.array([each]) for each in (seed, offset, low, high))
    return run_node(acl, "StatelessUniform", np.array(shape, np.int64), *numbers, **attributes)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (70000,), (2, 1, 3, 1, 2, 1, 2, 5)])
def test_uniform_equals_the_default_of_the_aclnn_call_in_either_mode(shape, dtype, acl):
    tensor, address = acl.tensor(np.zeros(shape, dtype))
    assert acl.run("aclnnInplaceUniform", tensor, -2.0, 5.0, 2**64 - 3, 12) == 0
    expected = acl.download(address, shape, dtype)
    acl.ok("aclnnSetPytorchRandom", 0)
    actual = uniform(acl, shape, -3, 12, -2.0, 5.0, dtype=BY_NUMPY_NAME[np.dtype(dtype).name])
    assert (actual.shape, actual.dtype, actual.tobytes()) == (shape, dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offset": 6}, "offset is 6; it must be a multiple of 4"),
        ({"low": 2.0}, "from is 2.0, but may not exceed to"),
        ({"low": -6e4, "high": 6e4, "dtype": 1}, "must be finite in FLOAT16"),
        ({"dtype": 3}, "y has dtype INT32"),
        ({"seed": 1.0}, "seed has dtype DOUBLE"),
        ({"shape": (1,) * 9}, "at most 8"),
        ({"shape": (-1,)}, "negative size"),
        ({"shape": (2**40,)}, "does not fit"),
        ({"shape": (2**62, 2**62)}, "2\\^58 elements"),
        ({"shape": [(2, 2)]}, "must have 1 dimension"),
    ],
)
def test_uniform_refuses(arguments, message, acl):
    with pytest.raises(GraphError, match=f'node "subject" \\(StatelessUniform\\): .*{message}'):
        uniform(acl, **arguments)
    assert acl.rules == ["call.failed"]


def test_uniform_needs_the_950():
    with pytest.raises(GraphError, match="only on 950, not on A2"):
        uniform(Acl(soc="A2"))


@pytest.mark.parametrize("multiplies", [False, True])
def test_quant_update_scatter(multiplies, acl):
    random = np.random.default_rng(1)
    cache, rows = np.full((2, 5, 70), 9, np.int8), np.int32([4, 1])
    updates = random.uniform(-40, 40, (2, 1, 70)).astype(np.float16)
    scales, zeros = random.uniform(0.3, 4, 70).astype("f4"), random.integers(-5, 5, 70, "i4")
    scaled = updates.astype("f4") * scales if multiplies else updates.astype("f4") / scales
    expected = cache.copy()
    expected[[0, 1], rows] = np.rint(scaled + zeros.astype("f4")).clip(-128, 127)[:, 0]
    tensors = (cache, rows, updates, scales, zeros)
    (actual,) = run_node(
        acl, "QuantUpdateScatter", *tensors, reduce="update", reciprocal_scale=multiplies
    )
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(GraphError, match='attribute "reduce" is required'):
        run_node(acl, "QuantUpdateScatter", *tensors)


def test_index_put(acl):
    def put(values, flags, indices, **attributes):
        sizes = np.int64(flags)
        arguments = (x, np.float32(values), sizes, sizes, [np.int64(indices)])
        return run_node(acl, "IndexPutV2", *arguments, **attributes)[0].tolist()

    x = np.float32([[1, 2, 3], [4, 5, 6]])
    assert put([[7], [8]], [0, 1], [2]) == [[1, 2, 7], [4, 5, 8]]
    assert put([[7, 8, 9]], [1, 0], [-1]) == [[1, 2, 3], [7, 8, 9]]
    assert put([10], [1, 0], [0, 0], accumulate=True) == [[21, 22, 23], [4, 5, 6]]
    with pytest.raises(GraphError, match=r"subject.* holds 5"):
        put([7], [1, 0], [5])
    assert acl.rules == ["index.out-of-range"]


def test_dropout_equals_the_aclnn_call(acl):
    x = np.arange(1, 201, dtype=np.float32)
    (out, values), (mask, bits) = acl.tensor(x), acl.tensor(np.zeros(32, np.uint8))
    assert acl.run("aclnnDropoutV3", acl.tensor(x)[0], None, 0.25, 7, 8, out, mask) == 0
    y, kept = run_node(
        acl, "DropOutV3", x, None, np.float32([0.25]), np.int32([7]), np.int64([0, 8])
    )
    assert np.array_equal(y, acl.download(values, 200, np.float32))
    assert np.array_equal(kept, acl.download(bits, 32, np.uint8))


def test_exponential_equals_the_aclnn_call(acl):
    x = np.zeros((3, 5), np.float32)
    tensor, address = acl.tensor(x)
    assert acl.run("aclnnSimThreadExponential", tensor, 15, 2.0, 7, 8) == 0
    (y,) = run_node(acl, "SimThreadExponential", x, count=15, lambd=2.0, seed=7, offset=8)
    assert y.all() and np.array_equal(y, acl.download(address, x.shape, x.dtype))
