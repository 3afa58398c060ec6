import numpy as np
import pytest
from operators.references import random_words
from randomness.draws import SEED, SETUPS, Out, draw, machine, to_c
from scipy import stats

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.conversion import numpy_type

BOUNDS = np.float64(0.125), np.float32(0.375)
X = np.linspace(-4, 1, 5001, dtype=np.float32)


def rrelu(setup, x, noise, training=True, offset=0):
    out = Out(noise.dtype, *x.shape)
    return draw(setup, "aclnnRReluWithNoise", x, noise, *BOUNDS, training, SEED, offset, out)


@pytest.mark.parametrize("setup", SETUPS)
def test_negative_values_get_uniform_slopes(setup):
    noise, out = rrelu(setup, X, Out("FLOAT", X.size))
    assert (noise[X >= 0] == 1).all()
    assert stats.kstest(noise[X < 0], stats.uniform(0.125, 0.25).cdf).pvalue > 1e-3
    np.testing.assert_array_equal(out, X * noise)
    assert (rrelu(setup, X, Out("FLOAT", X.size))[0] == noise).all()
    assert (rrelu(setup, X, Out("FLOAT", X.size), offset=4)[0] != noise)[X < 0].mean() > 0.99


@pytest.mark.parametrize("setup", ["dsa", "pytorch"])
@pytest.mark.parametrize("dtype", ["FLOAT16", "BF16"])
def test_narrow_results_use_the_slopes_that_are_stored(setup, dtype):
    x = X.astype(numpy_type(DType[dtype]))
    noise, out = rrelu(setup, x, Out(dtype, x.size))
    assert abs(noise.astype(float)[X < 0].mean() - 0.25) < 0.005
    np.testing.assert_array_equal(out.astype(float), (x * noise).astype(float))


def test_slopes_of_bf16_are_drawn_in_float():
    bf16 = numpy_type(DType.BF16)
    words = random_words(np.arange(500), "chain", SEED % 2**64, 0)
    expected = (0.125 + 0.25 * (words % 2**23) / 2**23).astype(bf16)
    noise, _ = rrelu("pytorch", np.full(500, -1, bf16), Out("BF16", 500))
    np.testing.assert_array_equal(noise.astype(float), expected.astype(float))


@pytest.mark.parametrize("training", [False, True])
def test_in_place_with_more_noise_than_needed(training):
    x = X[:6].reshape(2, 3)
    slopes = rrelu("dsa", x, Out("FLOAT", 2, 3))[0] if training else 0.25
    acl = machine("dsa")
    (tensor, address), (noise, noise_address) = acl.tensor(x), acl.tensor(np.full(8, 9, "f4"))
    bounds = [to_c(acl, each) for each in BOUNDS]
    assert acl.run("aclnnInplaceRReluWithNoise", tensor, noise, *bounds, training, SEED, 0) == 0
    np.testing.assert_array_equal(acl.download(address, x.shape, "f4"), x * slopes)
    written = slopes.ravel().tolist() if training else [9] * 6
    assert acl.download(noise_address, (8,), "f4").tolist() == [*written, 9, 9]
