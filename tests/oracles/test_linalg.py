import itertools

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor, call

pytestmark = pytest.mark.filterwarnings("ignore:torch.triangular_solve is deprecated")

RANDOM = np.random.default_rng(0)
FLAGS = list(itertools.product((False, True), repeat=2))
UNSPECIFIED = ("operator.unspecified",)


def dominant(*shape):
    """Well conditioned, and positive definite in either triangle."""
    return T(*shape, values=RANDOM.uniform(-0.5, 0.5, shape) + 4 * np.eye(shape[-1]))


def addr(x, vec1, vec2, beta, alpha):
    factors = {"beta": beta, "alpha": alpha}
    return torch.addr(x, vec1, vec2, **{k: v for k, v in factors.items() if v is not None})


def cross(x, other, dim):
    return torch.linalg.cross(*torch.broadcast_tensors(x, other), dim=dim % x.ndim - x.ndim)


def slogdet(x):
    sign, magnitude = torch.linalg.slogdet(x)
    return sign, magnitude.to(x.dtype)


def cholesky(x, upper):
    return torch.linalg.cholesky(x.mT).mT if upper else torch.linalg.cholesky(x)


def singular_values(x, is_full, wants_vectors):
    untouched = torch.ones(1, dtype=x.dtype)
    return torch.linalg.svdvals(x).to(x.dtype), untouched, untouched


def rfft(x, n, dim, norm):
    mode = {1: "backward", 2: "forward", 3: "ortho"}[norm]
    return torch.view_as_real(torch.fft.rfft(x, n, dim, mode))


def stft(x, window, length, hop, window_length, normalized, onesided, returns_complex):
    window = torch.ones(window_length, dtype=x.dtype) if window is None else window
    options = {"center": False, "normalized": normalized, "onesided": onesided}
    spectrum = torch.stft(x, length, hop, window_length, window, return_complex=True, **options)
    return spectrum if returns_complex else torch.view_as_real(spectrum)


MATRICES = [T(2, 4, 3), T(2, 5), T(3, 0)]
SIGNED = [(T(2, 2, values=[0, 2, 3, 1]),), (T(2, 2, values=[1, 2, 2, 4]),)]

test = differential(
    oracle("aclnnDot", torch.dot, (T(9), T(9)), (T(0), T(0))),
    oracle("aclnnGer", torch.outer, (T(3), T(4)), (T(0), T(2)), (T(9, edges=0), T(9, edges=0))),
    oracle(
        "aclnnAddr",
        addr,
        (T(3, 4), T(3), T(4), 2, 3),
        (T(4), T(3), T(4), None, None),
        (T(3, 4, edges=0), T(3), T(4), 0, None),
        skip="BOOL",
        signed_zeros=False,
    ),
    oracle("aclnnAddr", addr, (T(3, 4), T(3), T(4), True, True), dtypes="BOOL"),
    oracle("aclnnLinalgCross", cross, (T(4, 3), T(4, 3), -1), (T(3, 1), T(3, 4), 0)),
    oracle(
        "aclnnLinalgCross",
        cross,
        (T(4, 1), T(4, 3), 1),
        (T(3, 1), T(2, 3, 4), 0),
        soc="A2",
        dtypes="FLOAT",
    ),
    oracle("aclnnLinalgCross", cross, (T(3), T(4, 3), -1), dtypes="INT32", warns=UNSPECIFIED),
    oracle("aclnnTrace", lambda x: x.diagonal().sum(), (T(3, 5),), (T(0, 2),)),
    *(
        oracle(
            "aclnnTriangularSolve",
            torch.triangular_solve,
            *[(T(2, 1, 5, 3), dominant(3, 5, 5), up, transpose, False) for up in (False, True)],
            *[(T(2, 2), T(2, 2, low=1), up, transpose, False) for up in (False, True)],
            dtypes=dtypes,
            warns=warns,
        )
        for transpose, dtypes, warns in (
            (False, "", ()),
            (True, "FLOAT DOUBLE", ()),
            (True, "COMPLEX64 COMPLEX128", UNSPECIFIED),
        )
    ),
    oracle(
        "aclnnTriangularSolve",
        torch.triangular_solve,
        *[(T(7, 2), dominant(7, 7), *flags, True) for flags in FLAGS],
        dtypes="FLOAT",
    ),
    oracle("aclnnInverse", torch.linalg.inv, (dominant(2, 4, 4),), (T(2, 2, low=1),), (T(0, 0),)),
    oracle("aclnnSlogdet", slogdet, (dominant(2, 3, 4, 4),), (T(3, 3),), *SIGNED),
    oracle("aclnnLogdet", torch.logdet, (dominant(*[1] * 7, 2, 4, 4),), (T(3, 3),)),
    oracle("aclnnLogdet", torch.logdet, *SIGNED, dtypes="FLOAT"),
    oracle("aclnnLinalgCholesky", cholesky, (dominant(2, 4, 4), False), (dominant(3, 3), True)),
    oracle(
        "aclnnQr",
        lambda x, some: torch.linalg.qr(x, "reduced" if some else "complete"),
        *itertools.product(MATRICES, (True, False)),
    ),
    oracle(
        "aclnnLinalgQr",
        lambda x, mode: torch.linalg.qr(x, ("reduced", "complete", "r")[mode]),
        *itertools.product(MATRICES, range(3)),
    ),
    oracle("aclnnSvd", singular_values, (T(2, 4, 3), True, False), (T(2, 5), False, False)),
    oracle(
        "aclRfft1D",
        rfft,
        (T(3, 8), 8, -1, 1),
        (T(5, 2, 3), 9, 0, 2),
        (T(2, 9), 6, 1, 3),
        (T(7), 7, 0, 1),
    ),
    oracle(
        "aclStft",
        stft,
        (T(2, 20), T(8), 8, 3, 8, False, False, True),
        (T(20), None, 7, 2, 4, False, False, True),
    ),
    *(
        oracle("aclStft", stft, (T(20), T(5), 8, 4, 5, True, False, False), **options)
        for options in (
            {"skip": "FLOAT"},
            {"dtypes": "FLOAT", "warns": UNSPECIFIED},  # of the window in a longer storage
        )
    ),
    oracle(
        "aclStft",
        stft,
        (T(2, 20), T(7), 7, 3, 7, True, True, False),
        (T(20), None, 8, 5, 8, False, True, True),
        dtypes="FLOAT DOUBLE",
    ),
    oracle(  # the product overflows in FLOAT16 before it is widened
        "aclnnAddr",
        lambda x, u, v, *_: torch.addr(x, u, v).half(),
        (T(1, 1), T(1, values=[300]), T(1, values=[300]), None, None),
        dtypes="FLOAT16",
        outputs=("FLOAT",),
    ),
)


def test_a_strided_window_is_reported():
    out = Tensor("FLOAT", shape=(2, 1, 2))
    signal = Tensor("FLOAT", [1, 2])
    window = Tensor("FLOAT", [3, 0, 4], shape=(2,), strides=(2,), storage=(3,))
    call("aclStft", signal, window, out, 2, 1, 2, False, True, False, rules=UNSPECIFIED)
    assert out.values.ravel().tolist() == [3 + 8, 0, 3 - 8, 0]


@pytest.mark.parametrize(
    ("length", "frame", "storage", "is_reported"),
    [
        (16, 32, (40,), True),
        (20, 20, (2, 20), True),
        (400, 400, (800,), True),
        (20, 20, (40,), False),
        (32, 32, (2, 32), False),
    ],
)
def test_a_window_whose_storage_a_card_pads_is_reported(length, frame, storage, is_reported):
    signal, out = Tensor("FLOAT", np.ones(frame)), Tensor("FLOAT", shape=(frame // 2 + 1, 1, 2))
    window = Tensor("FLOAT", np.ones(storage), shape=(length,), storage=storage)
    options = frame, 160, length, False, True, False
    call("aclStft", signal, window, out, *options, rules=UNSPECIFIED * is_reported)
    assert out.values[0, 0, 0] == length


@pytest.mark.parametrize(("frame", "window", "total"), [(2, [3, 4, 9], 7), (400, [3], 1200)])
def test_a_window_of_another_length_is_cut_or_broadcast(frame, window, total):
    signal, out = Tensor("FLOAT", np.ones(frame)), Tensor("FLOAT", shape=(frame // 2 + 1, 1, 2))
    call("aclStft", signal, Tensor("FLOAT", window), out, frame, 160, frame, False, True, False)
    assert out.values[0, 0, 0] == total


@pytest.mark.parametrize("name", ["aclRfft1D", "aclStft"])
def test_a_transform_spreads_special_values_as_a_matrix_product_does(name):
    values = np.array([[np.nan, 1, 2, 3, 0], [np.inf, 1, 2, 3, 0], [1, 2, 3, 4, np.nan]])
    roots = np.array([[1, 0], [0, -1], [-1, 0], [0, 1]])[np.outer(range(4), range(3)) % 4]
    with np.errstate(invalid="ignore"):
        expected = (values[:, :4, None, None] * roots).sum(1)
    signal = Tensor("FLOAT", values)
    out = Tensor("FLOAT", shape=(3, 3, 1, 2) if name == "aclStft" else (3, 3, 2))
    rest = (None, out, 4, 4, 4, False, True, False) if name == "aclStft" else (4, 1, 1, out)
    call(name, signal, *rest, soc="A2")
    np.testing.assert_array_equal(out.values.squeeze(), expected)


def test_an_infinite_pivot_gives_nan():
    out = Tensor("FLOAT", shape=(2, 2))
    call("aclnnLinalgCholesky", Tensor("FLOAT", [[np.inf, 1], [1, 4]]), False, out, soc="A2")
    np.testing.assert_array_equal(out.values, [[np.nan, 0], [0, 2]])


def test_one_tensor_may_stand_in_for_the_unwanted_singular_vectors():
    acl = Acl()
    (x, _), (sigma, address) = acl.tensor(np.float32([[3, 0], [0, 4]])), acl.tensor(np.ones(2, "f"))
    assert acl.run("aclnnSvd", x, False, False, sigma, x, x) == 0
    assert acl.download(address, (2,), "f").tolist() == [4, 3]
    assert not acl.findings


def test_sinkhorn_may_overwrite_its_costs():
    acl = Acl(soc="A2")
    cost, address = acl.tensor(np.zeros((2, 2), "f"))
    assert acl.run("aclnnSinkhorn", cost, None, cost) == 0
    np.testing.assert_allclose(acl.download(address, (2, 2), "f"), 1 / 4, rtol=1e-6)
    assert not acl.findings


def test_a_unit_diagonal_that_is_not_finite_is_reported():
    x = Tensor("FLOAT", shape=(2, 1))
    inputs = Tensor("FLOAT", [[1], [5]]), Tensor("FLOAT", [[np.inf, 0], [2, 7]])
    call("aclnnTriangularSolve", *inputs, False, False, True, x, None, rules=UNSPECIFIED)
    assert x.values.ravel().tolist() == [1, 5 - 2]


@pytest.mark.parametrize(
    ("beta", "alpha", "expected"), [(1 + 1e-9, 1 + 1e-9, 7), (1e-60, 1e-60, 6 * 1e-60)]
)
def test_double_factors_that_are_trivial_in_float_are_dropped(beta, alpha, expected):
    acl = Acl()
    inputs = (acl.tensor(np.float64(each))[0] for each in ([[1]], [2], [3]))
    out, address = acl.tensor(np.zeros((1, 1)))
    assert acl.run("aclnnAddr", *inputs, acl.scalar(beta), acl.scalar(alpha), out) == 0
    np.testing.assert_allclose(acl.download(address, (), "f8"), expected, rtol=1e-14)


@pytest.mark.parametrize("soc", ["950", "A2"])
@pytest.mark.parametrize("name", ["aclnnAddr", "aclnnInplaceAddr"])
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1.003), (1.003, 1)])
def test_factors_are_rounded_to_the_dtype_of_the_tensors(soc, name, beta, alpha):
    acl = Acl(soc=soc)
    (x, first), (u, _), (v, _), (out, last) = (
        acl.tensor(np.array(each, bfloat16)) for each in ([[-1000]], [1000], [1], [[7]])
    )
    outputs, address = ([out], last) if name == "aclnnAddr" else ([], first)
    assert acl.run(name, x, u, v, acl.scalar(beta), acl.scalar(alpha), *outputs) == 0
    assert acl.download(address, (), bfloat16) == 0  # in BF16, 1.003 is 1


@pytest.mark.parametrize(("soc", "expected"), [("950", 6), ("A2", np.nan)])
def test_a_beta_that_rounds_to_zero_hides_nan_only_on_the_950(soc, expected):
    acl = Acl(soc=soc)
    inputs = (acl.tensor(np.float16(each))[0] for each in ([[np.nan]], [2], [3]))
    out, address = acl.tensor(np.zeros((1, 1), "f2"))
    assert acl.run("aclnnAddr", *inputs, acl.scalar(1e-10), None, out) == 0
    np.testing.assert_array_equal(acl.download(address, (), "f2"), expected)


def test_an_inverse_is_cast_to_float8():
    out = Tensor("FLOAT8_E5M2", shape=(2, 2))
    call("aclnnInverse", Tensor("FLOAT", [[2, 0], [0, 4]]), out)
    assert out.values.tolist() == [[0.5, 0], [0, 0.25]]


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [("aclnnInverse", [[[2j]]], [0, -0.5]), ("aclnnGer", [[1 + 2j], [3j]], [-6, 3])],
)
def test_a_result_is_cast_to_complex32(name, inputs, expected):
    out = Tensor("COMPLEX32", shape=(1, 1))
    call(name, *(Tensor("COMPLEX64", each) for each in inputs), out)
    assert out.data.view("f2").tolist() == expected


def decomposed(x, is_full):
    """The emulator's sigma, u and v, and PyTorch's."""
    acl = Acl()
    u, sigma, v_adjoint = torch.linalg.svd(x, is_full)
    expected = sigma.to(x.dtype), u, v_adjoint.mH
    blanks = [np.zeros(each.shape, x.numpy().dtype) for each in expected]
    handles, addresses = zip(*map(acl.tensor, blanks), strict=True)
    assert acl.run("aclnnSvd", acl.tensor(x.numpy())[0], is_full, True, *handles) == 0
    found = [
        torch.from_numpy(acl.download(address, blank.shape, blank.dtype))
        for address, blank in zip(addresses, blanks, strict=True)
    ]
    return found, expected


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("shape", [(2, 5, 3), (2, 4), (2, 3, 12)])
def test_singular_vectors_are_unitary_and_rebuild_the_matrix(shape, dtype, is_full):
    x = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
    x[0, 1:] = 0  # so that a singular value is 0
    (sigma, u, v), expected = decomposed(x, is_full)
    rank = sigma.shape[-1]
    torch.testing.assert_close(sigma, expected[0])
    torch.testing.assert_close(u[..., :rank] * sigma[..., None, :] @ v[..., :rank].mH, x)
    for each in (u, v):
        gram = each.mH @ each
        torch.testing.assert_close(gram, torch.eye(gram.shape[-1], dtype=dtype).expand_as(gram))


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="the signs are those of MKL")
def test_most_small_singular_vectors_have_pytorchs_signs():
    generator = torch.Generator().manual_seed(0)
    agreeing = 0
    for shape in itertools.product(range(2, 9), repeat=2):
        (_, found, _), (_, expected, _) = decomposed(torch.randn(shape, generator=generator), False)
        agreeing += torch.allclose(found, expected, atol=1e-4)
    assert agreeing >= 0.8 * 7**2
