import numpy as np
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

SHAPE = (2, 3, 4, 5)
# The last has a row that is all masked.
MASKS = [T(*SHAPE), T(2, 1, 4, 5), T(1, 3, 4, 5), T(1, 1, 4, 5, values=np.tri(4, 5, 1) > 0)]


def _forward(x, mask, scale, _):
    return (x * scale).masked_fill(mask, -10000).softmax(-1)


def _backward(grad, y, mask, scale, _):
    x = torch.zeros_like(y, requires_grad=True)
    of_scores = torch._softmax_backward_data(grad, y, -1, y.dtype)
    return torch.autograd.grad((x * scale).masked_fill(mask, -10000), x, of_scores)[0]


test = differential(
    oracle(
        "aclnnScaledMaskedSoftmax",
        _forward,
        *((T(*SHAPE), mask, 0.75, False) for mask in MASKS),
        soc="A2",
    ),
    oracle(
        "aclnnScaledMaskedSoftmaxBackward",
        _backward,
        *((T(*SHAPE), T(*SHAPE, low=0, high=1), mask, 0.75, False) for mask in MASKS),
        soc="A2",
    ),
)


def test_scores_of_float16_are_scaled_in_that_dtype():
    acl, x = Acl(soc="A2"), torch.tensor([[[[1000, 1003, 1007]]]], dtype=torch.half)
    y, mask = Tensor("FLOAT16", shape=(1, 1, 1, 3)), Tensor("BOOL", np.zeros(x.shape, bool))
    run(acl, "aclnnScaledMaskedSoftmax", x=Tensor("FLOAT16", x.numpy()), mask=mask, scale=0.3, y=y)
    expected = (x * torch.full_like(x, 0.3)).double().softmax(-1)
    np.testing.assert_allclose(fetched(acl, y), expected, 1e-3)
    assert acl.rules == []
