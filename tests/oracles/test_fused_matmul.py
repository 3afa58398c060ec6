import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run


def fused(x1, x2, bias, x3, step, _):
    y = x1 @ x2 + (0 if bias is None else bias)
    if step.startswith("gelu"):
        return F.gelu(y, approximate="tanh" if step == "gelu_tanh" else "none")
    return {"relu": y.relu, "add": lambda: y + x3, "mul": lambda: y * x3}.get(step, y.clone)()


def eighths(*shape):
    """Exact in HFLOAT32, in which FLOAT is multiplied."""
    return T(values=np.random.default_rng(0).integers(-16, 16, shape) / 8)


A, B = eighths(3, 4), eighths(4, 5)
BATCH = eighths(2, 3, 4), eighths(2, 4, 5)

test = differential(
    oracle(
        "aclnnFusedMatmul",
        fused,
        (*BATCH, T(5), T(3, 5), "add", 3),
        (*BATCH, T(1, 5, dtype="FLOAT"), T(2, 3, 5), "mul", 3),
        (A, B, None, None, "relu", 3),
        (A, B, T(5), None, "", 3),
    ),
    oracle(
        "aclnnFusedMatmul",
        fused,
        *((A, B, None, None, step, 0) for step in ("gelu_erf", "gelu_tanh")),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnFusedMatmul",
        fused,
        (A, B, T(5), None, "16cast32", 0),
        dtypes="BF16",
        outputs=["FLOAT"],
    ),
)


def computed(dtype, x1, x2, x3, step, mode, bias=None):
    """The result, and the rules of the findings."""
    acl = Acl(soc="950")
    y = Tensor(dtype, shape=(len(x1), len(x2.T)) if x3 is None else np.shape(x3))
    operands = {"x1": x1, "x2": x2, "x3": x3, "bias": bias}
    given = {name: Tensor(dtype, each) for name, each in operands.items() if each is not None}
    run(acl, "aclnnFusedMatmul", **given, fusedOpType=step, cubeMathType=mode, y=y)
    return fetched(acl, y), acl.rules


@pytest.mark.parametrize(("mode", "dtype"), [(0, torch.half), (4, torch.float)])
def test_only_use_fp32_add_keeps_the_product_wide(mode, dtype):
    y, _ = computed("FLOAT16", [[2048, 1]], [[1], [1]], [[-2048]], "add", mode)
    assert y.item() == torch.tensor(2049.0).to(dtype).item() - 2048


@pytest.mark.parametrize(("bias", "expected"), [(None, 1 + 2.0**-13), ([0], 1)])
def test_an_outer_product_without_a_bias_skips_hf32(bias, expected):
    assert computed("FLOAT", [[1 + 2.0**-13]], [[1]], [[0]], "add", 3, bias)[0].item() == expected


@pytest.mark.parametrize(("rows", "expected"), [(15, np.nan), (16, 0)])
def test_only_the_composed_form_multiplies_an_empty_sum(rows, expected):
    x3 = np.full((rows, 16), np.inf)
    y, _ = computed("FLOAT16", np.ones((rows, 0)), np.ones((0, 16)), x3, "mul", 0)
    np.testing.assert_array_equal(y, expected)


def test_the_composed_form_reshapes_the_product_to_fit_x3():
    x1, x3 = np.arange(6).reshape(2, 3), np.arange(6).reshape(3, 2) * 10
    y, _ = computed("FLOAT16", x1, np.eye(3), x3, "add", 0)
    np.testing.assert_array_equal(y, x1.reshape(3, 2) + x3)


@pytest.mark.parametrize(
    ("rows", "columns", "factor", "is_reported"),
    [(2400, 1001, -1, True), (2400, 1000, -1, False), (2400, 1001, 1, False), (8, 1001, -1, False)],
)
def test_a_relu_that_a_card_leaves_unfinished(rows, columns, factor, is_reported):
    y, rules = computed("FLOAT", np.ones((rows, 2)), np.full((2, columns), factor), None, "relu", 3)
    assert (y == max(2 * factor, 0)).all()
    assert rules == ["operator.unspecified"] * is_reported
