import numpy as np
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import int64s


def unpool_2d_backward(grad, x, indices, size):
    leaf = x.double().requires_grad_()
    result = torch.ops.aten.max_unpool2d(leaf, indices.long(), size)
    return torch.autograd.grad(result, leaf, grad.double())[0].to(grad.dtype)


def repeat_backward(grad, repeats, axis):
    shape = list(grad.shape)
    shape[axis] = repeats.numel() if repeats.numel() > 1 else shape[axis] // repeats.item()
    leaf = torch.zeros(shape, dtype=grad.dtype, requires_grad=True)
    return torch.autograd.grad(leaf.repeat_interleave(repeats.long(), axis), leaf, grad)[0]


def counts(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


test_against_pytorch = differential(
    oracle(
        "aclnnMaxUnpool2dBackward",
        unpool_2d_backward,
        (T(2, 2, 3), T(2, 1, 2), T(2, 1, 2, dtype="INT64", values=[5, 0, 2, 3]), [2, 3]),
        (T(2, 1, 3, 2), T(2, 1, 2, 1), T(2, 1, 2, 1, dtype="INT32", values=[4, 1, 0, 5]), [3, 2]),
    ),
    oracle(
        "aclnnRepeatInterleaveGrad",
        repeat_backward,
        (T(2, 6, 3), counts([1, 2, 3]), 1),
        (T(2, 5), counts([0, 2, 0, 3, 0], "INT32"), -1),
        (T(6, 2), counts([2]), 0),
        (T(6), counts(3), 0),
        (T(2, 0), counts([0, 0]), 1),
    ),
)


def test_the_gradient_of_unpooling_in_3d(acl):
    """Apart from the others, since its output cannot be strided."""
    grad = torch.arange(96.0).mul(37).remainder(97).view(1, 2, 4, 2, 6)
    x, indices = F.max_pool3d(grad.sin(), 2, return_indices=True)
    tensors = [acl.tensor(each.numpy())[0] for each in (grad, x, indices)]
    arrays = [acl.aclCreateIntArray(int64s(each), 3) for each in (grad.shape[2:], [2] * 3, [0] * 3)]
    out, address = acl.tensor(x.numpy())
    assert acl.run("aclnnMaxUnpool3dBackward", *tensors, *arrays, out) == 0
    (expected,) = torch.autograd.grad(F.max_unpool3d(x.requires_grad_(), indices, 2), x, grad)
    np.testing.assert_array_equal(acl.download(address, x.shape, "f4"), expected)
