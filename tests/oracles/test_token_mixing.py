"""Hyper-connections, and the masked convolution along tokens."""

import numpy as np
import torch
from support.autograd import gradients
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run
from torch.nn import functional


def floats(*shape):
    return T(*shape, dtype="FLOAT", low=-1, high=1)


def before(x, phi, alpha, bias, gamma, norm_eps, eps, mode=0):
    n, flat = x.shape[-2], x.flatten(-2)
    weight = None if gamma is None else gamma.flatten()
    parts = (functional.rms_norm(flat, flat.shape[-1:], weight, norm_eps) @ phi.T).tensor_split(
        [n, 2 * n], -1
    )
    pre, post, *pairs = map(torch.addcmul, bias.tensor_split([n, 2 * n]), parts, alpha)
    pre, post = pre.sigmoid() + eps, 2 * post.sigmoid() + (0 if pairs else eps)
    kept = (
        (flat.square().mean(-1) + norm_eps).rsqrt(),
        (flat * (1 if gamma is None else weight)) @ phi.T,
    )
    res = pairs[0].unflatten(-1, (n, n)) if pairs else None
    return torch.einsum("...n,...nd->...d", pre, x), post, res, *kept, pre


def after(x, res, out, post):
    mixed = x if res is None else torch.einsum("...ij,...id->...jd", res, x)
    return mixed + torch.einsum("...j,...d->...jd", post, out)


def after_backward(grad, x, res, out, post):
    res = torch.eye(4).double().expand(*x.shape[:-1], 4) if res is None else res
    return gradients(after, grad, x, res, out, post)


def convolution(x, weight, mask):
    y = torch.einsum(
        "bhsw,wh->bhs", functional.pad(x.permute(1, 2, 0), (2, 0)).unfold(2, 3, 1), weight
    )
    return (y if mask is None else y * mask[:, None]).permute(2, 0, 1)


def convolution_backward(grad, x, weight, mask):
    return gradients(lambda x, weight: convolution(x, weight, mask), grad, x, weight)


BEFORE = [
    (T(2, 3, 4, 16), floats(24, 64), floats(3), floats(24), floats(4, 16), 0.5, 0.25),
    (T(3, 6, 16), floats(12, 96), floats(2), floats(12), None, 1e-6, 0.25),
]
AFTER = [
    (T(2, 3, 4, 8), floats(2, 3, 4, 4), T(2, 3, 8), floats(2, 3, 4)),
    (T(3, 4, 8), None, T(3, 8), floats(3, 4)),
]
MASK = T(values=[[1, 0, 1, 1], [0, 1, 1, 0]], dtype="BOOL")
CONVOLVED = [(T(4, 2, 384), T(3, 384), MASK), (T(1, 1, 384), T(3, 384), None)]
OWN_THEN_FLOATS = (None, *["FLOAT"] * 5)

test_token_mixing = differential(
    oracle("aclnnMhcPre", before, *BEFORE, outputs=OWN_THEN_FLOATS),
    oracle("aclnnMhcPreV2", before, (*BEFORE[0], 0), outputs=OWN_THEN_FLOATS),
    oracle("aclnnMhcPost", after, *AFTER),
    oracle(
        "aclnnMhcPostBackward",
        after_backward,
        *((case[0], *case) for case in AFTER),
        outputs=(None, "FLOAT", None, "FLOAT"),
    ),
    oracle("aclnnMaskedCausalConv1d", convolution, *CONVOLVED),
    oracle(
        "aclnnMaskedCausalConv1dBackward", convolution_backward, *((x[0], *x) for x in CONVOLVED)
    ),
)


def test_infinities_in_the_gradient_of_a_masked_convolution():
    """The first token's gradient meets only the last tap. The last x meets zeros in the others."""
    acl, (grad, x) = Acl(soc="950"), np.ones((2, 4, 1, 384))
    grad[0, 0, 0] = x[3, 0, 1] = np.inf
    given = {"gradY": grad, "x": x, "weight": np.ones((3, 384)), "gradXOut": x}
    given = {name: Tensor("BF16", values) for name, values in given.items()}
    out = Tensor("BF16", shape=(3, 384))
    run(acl, "aclnnMaskedCausalConv1dBackward", **given, gradWeightOut=out)
    wanted = [[2, 3, np.inf], [np.nan, np.nan, np.inf], [2, 3, 4]]
    np.testing.assert_array_equal(fetched(acl, out).T[:3], wanted)
